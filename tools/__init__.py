"""One module or package per toolset. Importing one registers its tools."""
