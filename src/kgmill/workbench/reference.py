"""The page that lists the API's routes, made from their OpenAPI description."""

from collections import defaultdict
from typing import Any

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from kgmill.serving.application import MenuItem, page

MENU = MenuItem("API", "/api")

router = APIRouter()


@router.get(MENU.path, include_in_schema=False)
def reference(request: Request) -> HTMLResponse:
    """Show each route with its parameters and the fields of its body."""
    description = request.app.openapi()
    groups: defaultdict[str, list[dict[str, Any]]] = defaultdict(list)
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            fields = {each["name"]: each.get("description", "") for each in operation.get("parameters", ())}
            body = operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
            model = description["components"]["schemas"].get(body.get("$ref", "").rpartition("/")[2], {})
            in_body = {name: each.get("description", "") for name, each in model.get("properties", {}).items()}
            route = {"method": method.upper(), "path": path, "text": operation.get("description", "")}
            groups[operation.get("tags", ["other"])[0]].append({**route, "parameters": fields, "body": in_body})
    return page(request, "reference.html", groups=groups, about=description["info"]["description"])
