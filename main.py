"""alpacon-gateway: the MCP server over stdio, and the command line."""

from utils.serving.startup import prepare


def main() -> None:
    prepare()
    import server
    from utils.cli.programs import gateway

    gateway(obj=server)


if __name__ == "__main__":
    main()
