# GitHub lets a job wait a day for a runner that is offline, and the gate waits with it. This
# cancels a run in which nothing is running and nothing has happened for a while. The run's gate job
# then starts, and reports the cells that are missing.
name: Watchdog

on:
  schedule:
    - cron: "7,37 * * * *"
  workflow_call:
    inputs:
      workflow:
        description: The file name of the workflow whose runs are watched (nightly.yml)
        type: string
      minutes:
        description: How long a run may do nothing but wait for runners (90)
        type: number

permissions: {}

jobs:
  watch:
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: write # To cancel a run.
    steps:
      - name: Cancel the runs that only wait for runners
        shell: bash
        env:
          GH_TOKEN: ${{ github.token }}
          WORKFLOW: ${{ inputs.workflow || 'nightly.yml' }}
          MINUTES: ${{ inputs.minutes || vars.GFXGATE_QUEUE_MINUTES || 90 }}
        run: |
          api="repos/$GITHUB_REPOSITORY/actions"
          runs=$(gh api "$api/workflows/$WORKFLOW/runs?per_page=30" |
            jq '.workflow_runs[] | select(.status != "completed") | .id')
          for run in $runs; do
            labels=$(gh api --paginate --slurp "$api/runs/$run/jobs?per_page=100" |
              jq --raw-output --argjson minutes "$MINUTES" '
                [.[].jobs[]]
                | select(all(.status != "in_progress"))
                | select(all((.completed_at // .created_at | fromdate) < now - 60 * $minutes))
                | map(select(.status == "queued") | .labels[]) | unique | join(", ")')
            if [ -n "$labels" ]; then
              echo "::warning::Run $run is cancelled after $MINUTES minutes with no runner for $labels."
              gh run cancel "$run" --repo "$GITHUB_REPOSITORY"
            fi
          done
