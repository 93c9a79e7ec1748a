"""The spoof watch: false servers, routers, neighbours and name answers on the LAN."""
