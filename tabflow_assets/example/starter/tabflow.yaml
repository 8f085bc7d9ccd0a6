name: PROJECT_NAME
timezone: UTC
environments:
  local:                       # no account needed: tables are local and Tableau is simulated
    storage: {landing: ./landing}
  prod:                        # tabflow run --env prod; put the variables in .env
    storage: {landing: "gs://${LANDING_BUCKET}"}
    bigquery:
      project: ${GCP_PROJECT}
      maximum_bytes_billed: 20GB
    tableau:
      server: ${TABLEAU_SERVER}
      site: ${TABLEAU_SITE}
      token_name: tabflow
      token_secret: ${TABLEAU_TOKEN}
  dev:                         # builds only the tables that differ from prod's, and reads the rest there
    defer_to: prod
    bigquery:
      project: ${GCP_PROJECT}
      single_dataset: dev_${DEV_NAME}
      maximum_bytes_billed: 20GB
