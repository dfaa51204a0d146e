<?xml version="1.0" encoding="utf-8"?>
<testsuites name="gfxgate">
<testsuite name="2.10-gfx110X-linux-py3.11-core/test_a.py" tests="5" failures="0" errors="0" skipped="1" time="0.033">
<properties><property name="verdict" value="passed"/></properties>
<testcase classname="test_a" name="test_ok" time="0.011"/>
<testcase classname="test_a" name="test_bad" time="0.006"/>
<testcase classname="test_a" name="test_skips" time="0.011"><skipped type="skipped" message="needs two GPUs"/></testcase>
<testcase classname="test_a" name="test_waits" time="0.002"/>
<testcase classname="test_a" name="test_last" time="0.002"/>
</testsuite>
</testsuites>
