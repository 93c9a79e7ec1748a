<!-- For Wazuh 4. Copy to /var/ossec/etc/rules/ on the manager. The IDs run from 117300 to 117330. -->
<group name="ids,rimewatch,">

  <!-- Events come by syslog, or from eve.json, where Wazuh's Suricata rules 86600 and 86601 match them first. -->
  <rule id="117300" level="0">
    <decoded_as>rimewatch</decoded_as>
    <description>Rimewatch event</description>
  </rule>

  <rule id="117301" level="3">
    <if_sid>117300, 86601</if_sid>
    <field name="rimewatch.state">^open$|^update$|^close$</field>
    <description>$(alert.signature) ($(rimewatch.state))</description>
  </rule>

  <!-- An incident is loud when it opens or gets worse. Summaries stand for incidents that were never sent. -->
  <rule id="117310" level="3">
    <if_sid>117301</if_sid>
    <regex type="pcre2">"state":"open"|"news":true|"previous_severity":|"signature_id":100090[12],</regex>
    <description>$(alert.signature) from $(src_ip)</description>
  </rule>

  <rule id="117311" level="12">
    <if_sid>117310</if_sid>
    <field name="alert.severity">^1$</field>
    <description>$(alert.signature) from $(src_ip)</description>
  </rule>

  <rule id="117312" level="10">
    <if_sid>117310</if_sid>
    <field name="alert.severity">^2$</field>
    <description>$(alert.signature) from $(src_ip)</description>
  </rule>

  <rule id="117313" level="6">
    <if_sid>117310</if_sid>
    <field name="alert.severity">^3$</field>
    <description>$(alert.signature) from $(src_ip)</description>
  </rule>

  <rule id="117320" level="3">
    <if_sid>117311, 117312, 117313</if_sid>
    <field name="rimewatch.test">^true$</field>
    <description>$(alert.signature) (test)</description>
  </rule>

  <rule id="117330" level="7">
    <if_sid>117300, 86600</if_sid>
    <field name="event_type">^warning$</field>
    <field name="rimewatch.message">\.+</field>
    <description>Rimewatch sensor: $(rimewatch.message)</description>
  </rule>

</group>
