"""alpacon-gateway: the MCP server over stdio, and the command line."""

from utils.serving.startup import prepare


def main() -> None:
    prepare()
    from utils.cli.programs import gateway

    gateway()


if __name__ == "__main__":
    main()
