"""Private certificate authorities, their sign requests, certificates and revocations."""

from typing import Annotated, Unpack
from urllib.parse import urlsplit

from typing_extensions import TypedDict

from tools.alpacon.names import Authority, User
from tools.alpacon.params import PLACE, ServerId
from utils.errors import BadReply, InvalidArgument
from utils.handler import DESTRUCTIVE, READ, WRITE, Api, Confirm, mcp_tool_handler
from utils.handler.declaration import futile_in
from utils.handler.params import Id, Paging, Text, must

CAS, CSRS, CERTS, REVOCATIONS = (
    f"cert/{kind}/" for kind in ("authorities", "sign-requests", "certificates", "revoke-requests")
)

Csr = Annotated[
    str,
    must(lambda pem: "PRIVATE KEY" not in pem, "holds a private key. Send the request alone"),
    must(lambda pem: "CERTIFICATE REQUEST-----" in pem, "must be a PEM certificate request"),
    "PEM. Never a private key",
]


class Validity(TypedDict, total=False):
    default_valid_days: int
    max_valid_days: int


class AuthorityOptions(Validity, total=False):
    root_valid_days: int
    key_algorithm: Annotated[str, "rsa or ecdsa"]
    key_size: Annotated[int, "2048 or 4096 for rsa; 256 or 384 for ecdsa"]
    install: Annotated[bool, "Set the CA up on the server automatically"]


@mcp_tool_handler(
    READ,
    rows="id name domain status is_connected agent.name expires_at",
    uri="certs/authorities" + PLACE,
)
async def list_certificate_authorities(api: Api, **paging: Unpack[Paging]) -> object:
    """The workspace's private certificate authorities (CAs)."""
    return await api.get(CAS, **paging)


@mcp_tool_handler(READ, uri="certs/authorities" + PLACE + "/{ca_id}")
async def get_certificate_authority(api: Api, ca_id: Id) -> object:
    """One CA, with its root certificate."""
    return await api.get(f"{CAS}{ca_id}/")


@mcp_tool_handler(WRITE, reveals=["instruction"])
async def create_certificate_authority(
    api: Api,
    name: str,
    domain: str,
    organization: str,
    server_id: Annotated[ServerId, "The server that hosts it"],
    owner: User,
    **options: Unpack[AuthorityOptions],
) -> object:
    """Create a private CA. Its set-up instruction is shown this once."""
    subject = {"name": name, "domain": domain, "organization": organization}
    return await api.post(CAS, **subject, agent=server_id, owner=owner, **options)


@mcp_tool_handler(DESTRUCTIVE)
async def update_certificate_authority(
    api: Api, ca_id: Id, owner: User | None = None, **validity: Unpack[Validity]
) -> object:
    """Change a CA's owner, or how long its certificates last."""
    return await api.patch(f"{CAS}{ca_id}/", owner=owner, **validity)


@mcp_tool_handler(
    DESTRUCTIVE, confirm=Confirm("Delete the certificate authority", CAS + "{ca_id}/", retype=True)
)
async def delete_certificate_authority(api: Api, ca_id: Id) -> object:
    """Delete a CA for good."""
    return await api.delete(f"{CAS}{ca_id}/")


@mcp_tool_handler(READ)
async def get_certificate_revocation_list(api: Api, ca_id: Id) -> object:
    """A CA's certificate revocation list (CRL), as PEM."""
    return await api.get(f"{CAS}{ca_id}/crl/")


@mcp_tool_handler(
    READ,
    rows="id common_name status domain_list ip_list authority.name requested_by.name",
    uri="certs/sign-requests" + PLACE,
)
async def list_sign_requests(api: Api, **paging: Unpack[Paging]) -> object:
    """Certificate sign requests (CSRs) and their states."""
    return await api.get(CSRS, **paging)


@mcp_tool_handler(READ, uri="certs/sign-requests" + PLACE + "/{csr_id}")
async def get_sign_request(api: Api, csr_id: Id) -> object:
    """One sign request, with its certificate once it is signed."""
    return await api.get(f"{CSRS}{csr_id}/")


@mcp_tool_handler(WRITE)
async def create_sign_request(
    api: Api,
    domain_list: list[str] | None = None,
    ip_list: list[str] | None = None,
    valid_days: int | None = None,
) -> object:
    """Open a request for a certificate for domains or IPs. Then call submit_sign_request."""
    if not domain_list and not ip_list:
        raise InvalidArgument("domain_list", "or ip_list must have an entry")
    return await api.post(
        CSRS, domain_list=domain_list or [], ip_list=ip_list or [], valid_days=valid_days
    )


@mcp_tool_handler(WRITE)
async def submit_sign_request(
    api: Api,
    csr_id: Id,
    csr_text: Csr,
    submit_url: Annotated[Text, "As create_sign_request gave it"] | None = None,
) -> object:
    """Attach the CSR to an open sign request, so that it can be signed."""
    if submit_url and f"/{csr_id}/" not in submit_url:
        raise InvalidArgument("submit_url", "is not that of this sign request")
    url = submit_url or (await api.record(f"{CSRS}{csr_id}/")).get("submit_url")
    # Only the path is taken, so the token stays with its workspace whatever host is named.
    path = urlsplit(str(url)).path.partition("/api/")[2]
    if not path.startswith("cert/"):
        raise BadReply(
            "The sign request has no usable submit_url.",
            next_action="Pass the submit_url from create_sign_request: it may come only then.",
        )
    return await api.patch(path, csr_text=csr_text)


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm(
        "Delete the sign request",
        CSRS + "{csr_id}/",
        "common_name",
        futile=futile_in("signed", "canceled"),
    ),
)
async def delete_sign_request(api: Api, csr_id: Id) -> object:
    """Cancel a sign request that is not signed yet."""
    return await api.delete(f"{CSRS}{csr_id}/")


@mcp_tool_handler(WRITE)
async def approve_sign_request(api: Api, csr_id: Id) -> object:
    """Have the CA sign a request, which issues the certificate."""
    return await api.post(f"{CSRS}{csr_id}/approve/")


@mcp_tool_handler(DESTRUCTIVE)
async def deny_sign_request(api: Api, csr_id: Id) -> object:
    """Refuse to sign a request."""
    return await api.post(f"{CSRS}{csr_id}/deny/")


@mcp_tool_handler(WRITE)
async def retry_sign_request(api: Api, csr_id: Id) -> object:
    """Send a stuck or failed sign request to the CA again."""
    return await api.post(f"{CSRS}{csr_id}/retry/")


@mcp_tool_handler(
    READ,
    rows="id common_name serial_number status is_revoked signed_at expires_at",
    uri="certs" + PLACE,
)
async def list_certificates(
    api: Api, authority_id: Authority | None = None, **paging: Unpack[Paging]
) -> object:
    """Issued certificates, with their expiry."""
    return await api.get(CERTS, csr__authority__id=authority_id, **paging)


@mcp_tool_handler(READ, uri="certs" + PLACE + "/{certificate_id}")
async def get_certificate(api: Api, certificate_id: Id) -> object:
    """One certificate, with its PEM text."""
    return await api.get(f"{CERTS}{certificate_id}/")


@mcp_tool_handler(
    DESTRUCTIVE,
    confirm=Confirm(
        "Revoke the certificate",
        CERTS + "{certificate_id}/",
        "common_name",
        futile=lambda certificate, _: (
            "It is revoked already." if certificate.get("is_revoked") else None
        ),
    ),
)
async def revoke_certificate(
    api: Api,
    certificate_id: Id,
    reason: Annotated[int, "RFC 5280 code, such as 1: key compromise"] | None = None,
    requested_reason: Annotated[str, "In words"] | None = None,
) -> object:
    """Ask to revoke a certificate. From an admin or the CA's owner it takes effect at once."""
    return await api.post(
        REVOCATIONS, certificate=certificate_id, reason=reason, requested_reason=requested_reason
    )


@mcp_tool_handler(
    READ,
    rows="id certificate status reason requested_reason error_message",
    uri="certs/revoke-requests" + PLACE,
)
async def list_revoke_requests(api: Api, **paging: Unpack[Paging]) -> object:
    """Requests to revoke certificates, and their states."""
    return await api.get(REVOCATIONS, **paging)


@mcp_tool_handler(READ, uri="certs/revoke-requests" + PLACE + "/{revoke_id}")
async def get_revoke_request(api: Api, revoke_id: Id) -> object:
    """One request to revoke a certificate."""
    return await api.get(f"{REVOCATIONS}{revoke_id}/")


def _confirm_revocation(action: str) -> Confirm:
    path = REVOCATIONS + "{revoke_id}/"
    decided = futile_in("revoked", "denied", "canceled")
    return Confirm(action, path, "common_name", named_by=("certificate", CERTS), futile=decided)


@mcp_tool_handler(DESTRUCTIVE, confirm=_confirm_revocation("Revoke the certificate"))
async def approve_revoke_request(api: Api, revoke_id: Id) -> object:
    """Have the CA carry out a revocation. This cannot be undone."""
    return await api.post(f"{REVOCATIONS}{revoke_id}/approve/")


@mcp_tool_handler(DESTRUCTIVE)
async def deny_revoke_request(api: Api, revoke_id: Id) -> object:
    """Refuse a revocation; the certificate stays valid."""
    return await api.post(f"{REVOCATIONS}{revoke_id}/deny/")


@mcp_tool_handler(DESTRUCTIVE, confirm=_confirm_revocation("Try again to revoke the certificate"))
async def retry_revoke_request(api: Api, revoke_id: Id) -> object:
    """Send a stuck or failed revocation to the CA again."""
    return await api.post(f"{REVOCATIONS}{revoke_id}/retry/")


@mcp_tool_handler(DESTRUCTIVE, confirm=_confirm_revocation("Withdraw the request to revoke"))
async def cancel_revoke_request(api: Api, revoke_id: Id) -> object:
    """Withdraw a request to revoke a certificate."""
    return await api.delete(f"{REVOCATIONS}{revoke_id}/")
