openapi: 3.0.3
info: { title: A part of what the Atlassian server asks of Jira, version: "1" }
paths:
  /rest/api/{version}/field:
    get:
      responses:
        200: { content: { application/json: { example: [{ id: summary, name: Summary, custom: false }] } } }
  /rest/api/{version}/project:
    get:
      responses:
        200: { content: { application/json: { example: [{ id: "1", key: TEA, name: Tea }] } } }
  /rest/api/{version}/issueLinkType:
    get:
      responses:
        200: { content: { application/json: { example: { issueLinkTypes: [] } } } }
  /rest/api/{version}/issue/{key}/transitions:
    get:
      responses:
        200: { content: { application/json: { example: { transitions: [] } } } }
