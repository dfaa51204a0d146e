# Tests one wheel on one runner. It has the inputs and the output of TheRock's workflow of this name,
# so that a caller changes only its `uses:` line. tests/ci/test_jobs.py executes these steps.
name: Test one wheel

on:
  workflow_call:
    inputs:
      amdgpu_family:
        description: A family, an index folder such as gfx94X-dcgpu, or a target
        required: true
        type: string
      test_runs_on:
        description: The label of a runner that has such a GPU
        required: true
        type: string
      package_index_url:
        required: true
        type: string
      python_version:
        required: true
        type: string
      torch_version:
        description: The build, such as 2.14.0+rocm10.1.0
        required: true
        type: string
      pytorch_git_ref:
        description: Where the tests come from. `nightly` and `release/X.Y` mean the wheel's own commit.
        type: string
      device_query:
        type: string
        default: unique
      gpu_policy:
        type: string
        default: single
      repository:
        description: The repository whose gfxgate.toml and skip lists apply (the caller's)
        type: string
      ref:
        type: string
      quartz_tracking_id:
        description: Accepted, and not used
        type: string
      options:
        description: More options of `gfxgate run`, such as --budget 20m
        type: string
      container_image:
        type: string
        default: buildpack-deps:24.04
      gpu_isolation:
        description: The container options that keep a job to its own GPUs on a shared host
        type: string
    outputs:
      summary:
        description: The start of the report's summary.md
        value: ${{ jobs.test_wheels.outputs.summary }}

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test_wheels:
    name: Test PyTorch | ${{ inputs.amdgpu_family }}
    runs-on: ${{ inputs.test_runs_on }}
    timeout-minutes: 180
    outputs:
      summary: ${{ steps.report.outputs.summary }}
    container:
      image: ${{ contains(inputs.test_runs_on, 'linux') && inputs.container_image || '' }} # zizmor: ignore[unpinned-images] The caller may pin one.
      # nightly.yml explains these.
      options: >-
        --device /dev/kfd --device /dev/dri --group-add video --shm-size 10g
        --env ROCR_VISIBLE_DEVICES
        ${{ inputs.gpu_isolation || endsWith(inputs.test_runs_on, '-rocm')
        && '--env-file /etc/podinfo/gha-gpu-isolation-settings --group-add 992 --group-add 110' || '' }}
    steps:
      - name: Check out the caller, for its gfxgate.toml and its skip lists
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ inputs.repository || github.repository }}
          ref: ${{ inputs.ref }}
          persist-credentials: false
      - name: Check out gfxgate
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: .tool
          persist-credentials: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: ${{ inputs.python_version }}
      - run: pip install ./.tool

      - name: Test
        env:
          FAMILY: ${{ inputs.amdgpu_family }}
          INDEX: ${{ inputs.package_index_url }}
          BUILD: ${{ inputs.torch_version }}
          REF: ${{ inputs.pytorch_git_ref }}
          QUERY: ${{ inputs.device_query }}
          POLICY: ${{ inputs.gpu_policy }}
          OPTIONS: ${{ inputs.options }}
        run: |
          more=()
          # A branch moves on after the wheel is built, and its newer tests may fail for that alone.
          [[ $REF =~ ^(nightly|release/[0-9.]+|)$ ]] || more+=(--ref "$REF")
          lists=external-builds/pytorch/skip_tests
          if [ -d "$lists" ]; then more+=(--skips "$lists"); fi
          mapfile -t options < <(xargs --no-run-if-empty printf '%s\n' <<< "$OPTIONS")
          echo $$ > "$RUNNER_TEMP/gfxgate.pid"
          exec gfxgate run --family "$FAMILY" --index "$INDEX" --torch-version "$BUILD" \
            --device-query "$QUERY" --gpu-policy "$POLICY" --suite smoke companions core \
            --time-limit 165m --out runs "${more[@]}" "${options[@]}"
      # In a container job, a cancellation signals `docker exec` and not the process inside.
      - name: Stop gfxgate, and let it write its reports
        if: cancelled() && runner.os == 'Linux'
        run: |
          if pid=$(cat "$RUNNER_TEMP/gfxgate.pid") && kill "$pid"; then
            timeout 120 tail --pid "$pid" -f /dev/null
          fi
      - name: Report
        id: report
        if: always()
        run: |
          # The run has written the step summary and the annotations already.
          GITHUB_ACTIONS='' GITHUB_STEP_SUMMARY='' gfxgate report runs --out report
          end=$(python -c 'import uuid; print(uuid.uuid4())')
          { echo "summary<<$end"; head -n 200 report/summary.md; echo; echo "$end"; } >> "$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        if: always()
        with:
          name: test-reports-${{ inputs.amdgpu_family }}-${{ inputs.torch_version }}-py${{ inputs.python_version }}-${{ runner.os }}
          path: report
          overwrite: true
