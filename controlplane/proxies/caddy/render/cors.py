"""The Gateway API's CORS filter, which Caddy has no handler for."""

from controlplane.model.routes import Cors
from controlplane.proxies.caddy.render.conditions import header_matches
from controlplane.proxies.caddy.render.syntax import Json, literal, quoted, respond, route, subroute

_PREFLIGHT = {"method": ["OPTIONS"], "header": {"Origin": [], "Access-Control-Request-Method": []}}


def handler(cors: Cors) -> Json:
    granted = {"Access-Control-Allow-Origin": "{http.request.header.Origin}"}
    if cors.credentials:
        granted["Access-Control-Allow-Credentials"] = "true"
    # With credentials a browser takes the asterisk for a name.
    if exposed := [name for name in cors.expose_headers if name != "*" or not cors.credentials]:
        granted["Access-Control-Expose-Headers"] = literal(", ".join(exposed))

    allowed = header_matches("Origin", "|".join(map(_origin_pattern, cors.origins)) or "^$")

    preflight = [route({}, _to_response(set={"Access-Control-Max-Age": [str(cors.max_age)]}))]
    for names, answer, question in (
        (cors.methods, "Access-Control-Allow-Methods", "Access-Control-Request-Method"),
        (cors.headers, "Access-Control-Allow-Headers", "Access-Control-Request-Headers"),
    ):
        if "*" in names:
            echo = _to_response(
                set={answer: [f"{{http.request.header.{question}}}"]}, add={"Vary": [question]}
            )
            preflight.append(route({"header": {question: []}}, echo))
        elif names:
            preflight.append(route({}, _to_response(set={answer: [literal(", ".join(names))]})))
    grant = _to_response(set={name: [value] for name, value in granted.items()})
    return subroute(
        route({}, _to_response(add={"Vary": ["Origin"]})),
        route(allowed, grant, subroute(route(_PREFLIGHT, subroute(*preflight)))),
        # The filter decides, whatever the backend would allow.
        route({"not": [allowed]}, _to_response(delete=["Access-Control-Allow-*"])),
        route(_PREFLIGHT, respond(204)),
    )


def _to_response(**operations: object) -> Json:
    return {"handler": "headers", "response": {"deferred": True, **operations}}


def _origin_pattern(origin: str) -> str:
    if origin == "*":
        return "."
    default_port = ":443" if origin.lower().startswith("https:") else ":80"
    bare = origin.removesuffix(default_port)
    port = "" if bare.rpartition(":")[2].isdigit() else f"(?:{default_port})?"
    return "(?i:^" + "[^/:]+".join(map(quoted, bare.split("*"))) + port + "$)"
