# A GitHub Actions workflow that comments on a pull request with what its plan does to releases.
# Copy it to .github/workflows. The runner needs terraform, tillerman, kubectl and helm, and a way into the cluster.
name: Review the plan

on:
  pull_request:
    types: [opened, reopened, synchronize, labeled]

permissions:
  contents: read
  pull-requests: write

jobs:
  review:
    runs-on: self-hosted
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      # The plan and its JSON hold secrets in the clear, so neither is printed or uploaded.
      - name: Plan
        run: |
          terraform init -input=false
          terraform plan -input=false -out="$RUNNER_TEMP/tfplan"
          terraform show -json "$RUNNER_TEMP/tfplan" >"$RUNNER_TEMP/tfplan.json"

      - name: Comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.number }}
        run: |
          tillerman review --format markdown <"$RUNNER_TEMP/tfplan.json" >report.md
          gh pr comment "$NUMBER" --body-file report.md

      - name: Stop a loss that nobody has approved
        if: ${{ !contains(github.event.pull_request.labels.*.name, 'may-delete') }}
        run: tillerman review --fail-on delete,uninstall,abandon,overwrite,unknown <"$RUNNER_TEMP/tfplan.json"
