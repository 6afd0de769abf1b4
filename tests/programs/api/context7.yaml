openapi: 3.0.3
info: { title: What the Context7 server asks for, version: "1" }
servers: [{ url: "https://context7.com/api" }]
paths:
  /v2/libs/search:
    get:
      responses:
        200:
          content:
            application/json:
              schema:
                type: object
                properties:
                  results: { type: array, items: { $ref: "#/components/schemas/Library" } }
  /v2/context:
    get:
      responses:
        200: { content: { text/plain: { example: Call connect() first. } } }
  /v2/mcp/experimental-tools:
    get:
      responses:
        200: { content: { application/json: { example: { tools: [] } } } }
components:
  schemas:
    Library:
      type: object
      properties:
        id: { type: string, example: /acme/tea }
        title: { type: string }
        description: { type: string }
        totalSnippets: { type: integer, minimum: 1 }
