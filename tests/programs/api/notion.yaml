openapi: 3.0.3
info: { title: A part of what the Notion server asks for, version: "1" }
paths:
  /v1/users:
    get:
      responses:
        200: { content: { application/json: { example: { object: list, results: [], has_more: false } } } }
  /v1/users/{id}:
    get:
      responses:
        200: { content: { application/json: { example: { object: user, type: bot } } } }
  /v1/pages/{id}:
    get:
      responses:
        200: { content: { application/json: { example: { object: page, properties: {} } } } }
