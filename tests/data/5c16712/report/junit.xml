<?xml version="1.0" encoding="utf-8"?>
<testsuites name="gfxgate">
<testsuite name="2.10-gfx110X-linux-py3.11-core/test_a.py" tests="5" failures="1" errors="0" skipped="1" time="0.067">
<properties><property name="verdict" value="failed"/></properties>
<testcase classname="test_a" name="test_ok" time="0.004"/>
<testcase classname="test_a" name="test_bad" time="0.046"><failure type="failed" message="AssertionError: wrong sum">Attempt 1: failed
Traceback (most recent call last):
  File &quot;/tmp/desk/pytorch/test/test_a.py&quot;, line 12, in test_bad
    assert not os.path.exists(os.environ[&quot;DESK&quot;] + &quot;/broken&quot;), &quot;wrong sum&quot;
AssertionError: wrong sum
assert not True
 +  where True = &lt;function exists at 0x7fd57dbf4f40&gt;(('/tmp/desk' + '/broken'))
 +    where &lt;function exists at 0x7fd57dbf4f40&gt; = &lt;module 'posixpath' (frozen)&gt;.exists
 +      where &lt;module 'posixpath' (frozen)&gt; = os.path

Attempt 2: failed
Traceback (most recent call last):
  File &quot;/tmp/desk/pytorch/test/test_a.py&quot;, line 12, in test_bad
    assert not os.path.exists(os.environ[&quot;DESK&quot;] + &quot;/broken&quot;), &quot;wrong sum&quot;
AssertionError: wrong sum
assert not True
 +  where True = &lt;function exists at 0x7f986f8bcf40&gt;(('/tmp/desk' + '/broken'))
 +    where &lt;function exists at 0x7f986f8bcf40&gt; = &lt;module 'posixpath' (frozen)&gt;.exists
 +      where &lt;module 'posixpath' (frozen)&gt; = os.path</failure></testcase>
<testcase classname="test_a" name="test_skips" time="0.009"><skipped type="skipped" message="needs two GPUs"/></testcase>
<testcase classname="test_a" name="test_waits" time="0.002"/>
<testcase classname="test_a" name="test_last" time="0.007"/>
</testsuite>
</testsuites>
