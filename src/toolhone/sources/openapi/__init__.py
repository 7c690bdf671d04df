"""An OpenAPI document as a source: Swagger 2, OpenAPI 3.0 or 3.1, from a file or a URL."""
