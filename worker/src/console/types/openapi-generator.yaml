# How the type check gets the API's types. Paths start from the console's folder.
inputSpec: ../../../docs/openapi.json
outputDir: generated
generatorName: typescript-fetch
additionalProperties: { withoutRuntimeChecks: true, modelPropertyNaming: original }
templateDir: types
files:
  routes.mustache: { destinationFilename: api.d.ts }
