<!-- For JSON sent straight to Wazuh 4's syslog port. Copy to /var/ossec/etc/decoders/ on the manager.
     Wazuh strips the priority but does not parse the rest of an RFC 5424 header, so this steps over it.
     eve.json needs no decoder of ours. -->
<decoder name="rimewatch">
  <prematch type="pcre2">^1 \S+ \S+ rimewatch \d+ \w+ \[meta sequenceId="\d+"\] </prematch>
  <plugin_decoder offset="after_prematch">JSON_Decoder</plugin_decoder>
</decoder>
