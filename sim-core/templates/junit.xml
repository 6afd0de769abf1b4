<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="{{ name }}" tests="{{ cases.len() }}" failures="{{ self.count("failure") }}" errors="{{ self.count("error") }}">
{%- for case in cases %}
    <testcase classname="{{ name }}" name="{{ case.name }}">
{%- if let Some(element) = case.element %}
      <{{ element }} type="{{ case.rule }}" message="{{ case.message }}">{{ case.text }}</{{ element }}>
{%- else %}
      <system-out>{{ case.text }}</system-out>
{%- endif %}
    </testcase>
{%- endfor %}
  </testsuite>
</testsuites>
