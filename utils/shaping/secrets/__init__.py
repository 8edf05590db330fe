"""Finding secrets in text by their form, and masking them.

Each finder yields spans of the same text, so their order does not matter. A pattern runs, and is
compiled, only once a plain word that it needs has been seen. Its repeats are bounded or never
given back, which keeps the time linear.
"""
