openapi: 3.1.0
info: { title: What the AWS documentation server asks for, version: "1" }
paths:
  /search:
    post:
      responses:
        200:
          content:
            application/json:
              example:
                queryId: q1
                facets: []
                suggestions:
                  - textExcerptSuggestion: { link: "https://docs.aws.amazon.com/guide/page.html", title: A page, summary: About buckets }
  /v1/recommendations:
    get:
      responses:
        200:
          content:
            application/json:
              example: { highlyRated: { items: [{ url: "https://docs.aws.amazon.com/guide/page.html", assetTitle: A page }] } }
  /guide/{page}:
    get:
      responses:
        200:
          content:
            text/html:
              example: <html><body><main><h1>Buckets</h1><h2>Names</h2><p>Keep them short.</p></main></body></html>
