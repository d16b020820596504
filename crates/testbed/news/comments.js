// The comments: Express on one event loop, which renders Markdown.
const { NodeSDK } = require("@opentelemetry/sdk-node");
const { HttpInstrumentation } = require("@opentelemetry/instrumentation-http");
const { ExpressInstrumentation } = require("@opentelemetry/instrumentation-express");

new NodeSDK({ instrumentations: [new HttpInstrumentation(), new ExpressInstrumentation()] }).start();

const express = require("express");
const { marked } = require("marked");

const LINES = ["I **agree** with _most_ of this.", "> As [the report](/report) says, costs rose.", "- one\n- two\n- `three`"];
const pick = (items) => items[Math.floor(Math.random() * items.length)];
const comment = (_, index) => ({
  author: `reader${index}`,
  html: marked.parse(Array.from({ length: 6 }, () => pick(LINES)).join("\n\n")),
});

const app = express();
app.get("/healthz", (_, reply) => reply.send("ok"));
app.get("/:article", (_, reply) => reply.json(Array.from({ length: pick([5, 10, 20, 40]) }, comment)));
const server = app.listen(8080);
process.on("SIGTERM", () => server.close(() => process.exit(0)));
