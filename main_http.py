"""alpacon-gateway-http: the remote MCP server, where each user signs in through Auth0."""

from utils.serving.startup import prepare


def main() -> None:
    prepare()
    import server
    from utils.cli.programs import gateway_http

    gateway_http(obj=server)


if __name__ == "__main__":
    main()
