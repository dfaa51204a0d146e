# Publishes the history site, with its reports, on GitHub Pages. It is apart from nightly.yml so
# that a caller who publishes nothing need not grant these permissions.
name: Pages

on:
  workflow_run: # zizmor: ignore[dangerous-triggers] It takes only a scheduled run's artifact, and executes nothing of it.
    workflows: [Nightly]
    types: [completed]
  workflow_call:
    inputs:
      page-artifact:
        description: The artifact of this run that holds the site (gfxgate-page)
        type: string

permissions: {}

concurrency:
  group: gfxgate-pages
  cancel-in-progress: false

jobs:
  deploy:
    if: >-
      github.event_name != 'workflow_run'
      || vars.GFXGATE_PAGES == 'true' && github.event.workflow_run.event == 'schedule'
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      actions: read # To fetch the site.
      pages: write # To deploy it.
      id-token: write # Pages checks where a deployment comes from.
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ inputs.page-artifact || 'gfxgate-page' }} # A night with no new build has none.
          run-id: ${{ github.event.workflow_run.id || github.run_id }}
          github-token: ${{ github.token }}
          path: page
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        if: &found hashFiles('page/index.html')
        with:
          path: page
      - id: deploy
        if: *found
        uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
