# GitHub has these two since April 2026, and actionlint does not know them yet.
paths:
  .github/workflows/*.yml:
    ignore:
      - property "workflow_(repository|sha)" is not defined
