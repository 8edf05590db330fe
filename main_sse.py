"""alpacon-gateway-sse: the MCP server over SSE and streamable HTTP, with local credentials."""

from utils.serving.startup import prepare


def main() -> None:
    prepare()
    import server
    from utils.cli.programs import gateway_sse

    gateway_sse(obj=server)


if __name__ == "__main__":
    main()
