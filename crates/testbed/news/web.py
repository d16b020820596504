"""The site's pages: Flask under gunicorn, whose workers each serve one request at a time."""

import os
from typing import Any

import requests
from flask import Flask, render_template, request

app = Flask(__name__)


def call(service: str, path: str, body: object = None) -> Any:
    url = f"http://{os.environ[f'{service.upper()}_SERVICE_HOST']}:8080{path}"
    reply = requests.request("GET" if body is None else "POST", url, json=body, timeout=8)
    reply.raise_for_status()
    return reply.json()


@app.get("/healthz")
def health() -> str:
    return "ok"


@app.get("/")
def front_page() -> str:
    return render_template("list.html", articles=call("articles", "/latest"))


@app.get("/articles/<int:number>")
def article(number: int) -> str:
    found = call("articles", f"/articles/{number}")
    return render_template("article.html", article=found, comments=call("comments", f"/{number}"))


@app.get("/search")
def search() -> str:
    hits = call("search", "/search", {"words": request.args.get("q", "")})
    return render_template("list.html", articles=call("articles", "/batch", hits))


@app.get("/digest")
def digest() -> str:
    """The latest articles, with the discussion of the first two."""
    latest = call("articles", "/latest")
    for each in latest[:2]:
        each["comments"] = call("comments", f"/{each['number']}")
    return render_template("list.html", articles=latest)
