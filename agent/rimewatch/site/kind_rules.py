"""What a device's own words say that it is: for each source of words, rules of a pattern, a kind and a rank.

The first rule of a source that matches decides. Patterns ignore case, and may capture a `model` and a `firmware`.
A rule with no kind only stops the search. The comment at each source shows the form of its text.
"""
# ruff: noqa: E501

import re
from functools import cache, lru_cache

from rimewatch.site.kinds import DECLARED, GENERAL, HINT, PERSON, PRODUCT, SYSTEM, UNKNOWN, Guess
from rimewatch.text import printable

LONGEST_QUOTE = 64
MODEL, FIRMWARE = r"(?P<model>[^;]+)", r"(?P<firmware>\d[\w.()-]*)"
TXT_MODEL = rf"(?:.*?; (?:model|md|ty|am|rpmd|usb_mdl)={MODEL})?"
WINDOWS_OPTIONS = r"options 1,(3,6,15,31,33,43|15,3,6,44,46,47,31,33)"

# What the explanation begins with, and the rules.
RULES: dict[str, tuple[str, list[tuple[str, str, int]]]] = {
    "DHCP": ("its DHCP request says", [  # vendor class; options 1,3,6
        (r"^MSFT 5\.0 XBOX|^(?P<model>PS[345])\b", "game_console", PRODUCT),
        (rf"^MSFT 5\.0(?=(; {WINDOWS_OPTIONS}.*)?$)", "pc", SYSTEM),  # many routers borrow the class alone
        (r"^android-dhcp|^\w+:android:|^BlackBerry", "phone", SYSTEM),
        (r"^dhcpcd[- ](4\.0\.15|5\.2\.10|5\.5\.6)", "phone", PERSON),  # the versions in Android 2 to 5
        (r"(?<=^; )options 1,121,3,6,15,(108,)?(114,)?119,(162,)?252,95,44,46|options 1,3,6,15,119,95,252", "pc", SYSTEM),
        (r"(?<=^; )options 1,(121,)?3,6,15,(108,)?(114,)?119,(162,)?252$", "personal", PERSON),  # iOS, and Apple TV
        (r"JetDirect|^(Canon|Epson|Brother|Lexmark|Xerox|Kyocera|Ricoh)\b|Printer", "printer", PRODUCT),
        (r"IP Phone|^(Polycom|Yealink|Grandstream G[XR]|snom|Aastra|Mitel|ccp\.avaya)", "telephone", PRODUCT),
        (r"^(ArubaAP|ArubaInstantAP|Cisco AP|Ruckus CPE)", "access_point", PRODUCT),
        (r"^AXIS,[^,]*Camera,(?P<model>[^,]+),(?P<firmware>[\d.]+)", "camera", PRODUCT),
        (r"^(?P<model>BrightSign \w+)", "tv", PRODUCT),
        (r"^dhcpcd-[\d.]+:Linux|options 1,28,2,3,15,6,119,12,44|options 1,2,6,12,15,26,28,121", "computer", GENERAL),
    ]),
    "mDNS": ("its mDNS record says", [  # _service; instance; key=value; ...
        (r"; (?:model|am|rpmd)=(?P<model>AudioAccessory[^;]*|B(238|520|620)\w*AP)", "speaker", PRODUCT),
        (r"; (?:model|am|rpmd)=(?P<model>AppleTV[^;]*|J(33|42|105|255|305)\w?AP|Xbmc[^;]*)", "tv", PRODUCT),
        (r"; (?:model|am)=(?P<model>(TimeCapsule|AirPort)[^;]*)", "access_point", PRODUCT),
        (r"; (?:model|am|rpmd)=(?P<model>(i?Mac(Book|mini)?(Pro|Air)?)\d+,\d+)", "pc", PRODUCT),
        (r"; (?:model|rpmd)=(?P<model>(iPhone|iPad|iPod)[^;]*|[DNJ]\d+\w?AP)", "phone", PRODUCT),
        (r"^_googlecast;.*; md=(?P<model>Google (Home|Nest)[^;]*|Nest [^;]*|[^;]*Audio)", "speaker", PRODUCT),
        (r"; md=Google Cast Group", "", 0),
        (rf"^_googlecast;.*; md={MODEL}", "tv", PRODUCT),
        (r"^_(googlecast|androidtvremote2?|amzn-wplay|viziocast|roku-rcp)(?=;)", "tv", SYSTEM),
        (r"^_(sonos|soundtouch|heos-audio)(?=;)", "speaker", PRODUCT),
        (r"^_(ipps?|printer);[^;]* @ ", "computer", GENERAL),  # CUPS shares a queue under this name
        (rf"^_(ipps?|printer|pdl-datastream|uscans?)(?=;.*; ty=){TXT_MODEL}", "printer", PRODUCT),
        (r"; (?P<model>(AXIS [A-Z]?\d|HIKVISION DS-2)[^;]*?) - ", "camera", PRODUCT),
        (rf"^_hap(?=;.*; ci=1[78]\b){TXT_MODEL}", "camera", PRODUCT),
        (rf"^_hap(?=;.*; ci=(2[4]|3[156])\b){TXT_MODEL}", "tv", PRODUCT),
        (rf"^_(hap|hue|matterc?|esphomelib|shelly|miio|ewelink|wled|elg|nanoleafapi)(?=;){TXT_MODEL}", "smart_home", PERSON),
        (r"^_(home-assistant|openhab-server)(?=;)", "server", PRODUCT),
        (r"^_adisk(?=;)|; vendor=Synology|^_qdiscover(?=;)", "storage", SYSTEM),
        (r"^_(dosvc|nvstream(_dbd)?|teamviewer|oculusal_sp)(?=;)", "pc", SYSTEM),
        (r"^_(apple-mobdev2?|esdevice|esfileshare)(?=;)", "phone", SYSTEM),
        (r"^_(companion-link|rdlink|mi-connect)(?=;)", "personal", PERSON),
        (r"^_(workstation|udisks-ssh)(?=;)", "computer", GENERAL),
    ]),
    "SSDP": ("its UPnP announcement says", [  # device type; server or user agent
        (r"device:InternetGatewayDevice", "router", PRODUCT),
        (r"device:(DigitalSecurityCamera|NetworkCamera)|IPNC", "camera", PRODUCT),
        (r"device:\w*Printer|Canon IJ|EPSON_Linux", "printer", PRODUCT),
        (rf"Sonos/{FIRMWARE}(?: \((?P<model>\w+)\))?|device:ZonePlayer", "speaker", PRODUCT),
        (r"Xbox|PlayStation", "game_console", PRODUCT),
        (rf"Roku/{FIRMWARE}|device:(dial|MainTVServer|RemoteControlReceiver)|(?P<model>KDL-\w+)|LG-BDP|WebOS", "tv", PRODUCT),
        (r"urn:Belkin:device|IpBridge", "smart_home", PRODUCT),
        (r"Synology|QNAP|ReadyNAS", "storage", PRODUCT),
        (r"Netgear_Switch", "switch", PRODUCT),
        (r"(?<=; )[^;]+/[\d.]+ (Windows|Mac OS X|Linux|ChromeOS)$|Microsoft-Windows", "pc", SYSTEM),  # a browser seeks TVs
    ]),
    "NetBIOS": ("it announces itself to Windows as", [  # role; version; comment
        (r"Samba, (Ubuntu|Linux Mint)", "computer", GENERAL),
        (r"\b(NAS(4Free)?|FreeNAS|TrueNAS|DiskStation)\b", "storage", SYSTEM),
        (r"^workstation(?=; (5|6|10)\.)", "pc", SYSTEM),
        (r"^server(?=; (5|6|10)\.)", "server", SYSTEM),
    ]),
    "LLDP": ("its LLDP says", [  # description; roles
        (r"(?P<model>SCALANCE X[^,;]*)(?:.*?FW: (?:Version )?(?P<firmware>[\w.]+))?", "switch", DECLARED),
        (r"(?P<model>SCALANCE [SM][^,;]*)(?:.*?FW: (?:Version )?(?P<firmware>[\w.]+))?", "router", DECLARED),
        (r"SIMATIC[ -]HMI, (?P<model>[^,;]+)|PanelView", "hmi", DECLARED),
        (r"^Siemens, (?:SIMATIC S7, )?(?P<model>(CPU|IM|ET|SIMOCODE|SINAMICS)[^,;]*)(?:.*?FW: (?:Version )?(?P<firmware>[\w.]+))?", "controller", DECLARED),
        (rf"^(?P<model>BrightSign \w+) REV\w {FIRMWARE}", "tv", DECLARED),
        (r"Workstation|SIMATIC-PC", "pc", SYSTEM),
        (r"(?<=; )[a-z ]*telephone", "telephone", DECLARED),
        (rf"^MikroTik RouterOS {FIRMWARE}|^AVM (?P<model>FRITZ!Box \d+)", "router", DECLARED),
        (r"GNU/Linux|^Ubuntu", "computer", GENERAL),  # lldpd calls any host with containers a bridge and a router
        (r"(?<=; )[a-z ]*wlan", "access_point", DECLARED),
        (r"^(?:[^;]*?(?:revision|version) (?P<firmware>[\w.()]+))?.*; bridge", "switch", DECLARED),
        (r"(?<=; )router", "router", DECLARED),
    ]),
    "CDP": ("its CDP says", [  # platform; roles; version
        (rf"^(?:cisco )?{MODEL}; telephone", "telephone", DECLARED),
        (rf"^cisco (?P<model>AIR-[^;]+|C91\d\dAX[^;]*)(?:;.*?Version {FIRMWARE})?", "access_point", DECLARED),
        (r"^(MikroTik|Linux|VMware)", "", 0),  # whatever they are, they claim the same
        (rf"^(?:cisco )?{MODEL}; switch(?:.*?Version {FIRMWARE})?", "switch", DECLARED),
        (rf"^(?:cisco )?{MODEL}; router(?:.*?Version {FIRMWARE})?", "router", DECLARED),
    ]),
    "MNDP": ("its MikroTik discovery says", [  # board; ; version
        (rf"^(?P<model>C[RS]S[^;]+); ; {FIRMWARE}", "switch", DECLARED),
        (rf"^(?P<model>(RB)?[cwm]AP[^;]*); ; {FIRMWARE}", "access_point", DECLARED),
        (rf"^{MODEL}; ; {FIRMWARE}", "router", DECLARED),
    ]),
    "Ubiquiti": ("its Ubiquiti discovery says", [  # model; ; firmware
        (r"^(?P<model>(US|ES)[^;]*); ; (?P<firmware>.*)", "switch", DECLARED),
        (r"^(?P<model>(UGW|UDM|UDR|UXG|UCG|ER)[^;]*); ; (?P<firmware>.*)", "router", DECLARED),
        (r"^(?P<model>UVC[^;]*); ; (?P<firmware>.*)", "camera", DECLARED),
        (r"^(?P<model>(BZ2|U[267]|UA[LPE])[^;]*); ; (?P<firmware>.*)", "access_point", DECLARED),
    ]),
    "controller": ("it calls itself", [  # the model that an industrial protocol gives
        (r"\bHMI\b|PanelView|\bK?TP\d{3,4}|Magelis|GOT\d", "hmi", PRODUCT),
        (r"SCALANCE[ -]X|Stratix|FL SWITCH|Hirschmann", "switch", PRODUCT),
        (r"SIMATIC-PC|RSLinx", "pc", SYSTEM),
        (r".+", "controller", SYSTEM),
    ]),
    "web server": ("its web server says", [
        (r"^HP HTTP Server; (?P<model>[^;]+?)(?: - |;|$)|^(HP-ChaiSOE|EPSON[_-]|KS_HTTP|CANON HTTP|debut/)", "printer", PRODUCT),
        (r"^(Hikvision-Webs|App-webs|DNVRS-Webs|Hipcam|Dahua Rtsp|Netwave IP Camera)", "camera", PRODUCT),
    ]),
    "user agent": ("its web requests say", [
        (r"SMART-?TV|HbbTV|Web0S|Roku|AppleTV|CrKey|BRAVIA|\bAFT[A-Z]|Android TV", "tv", HINT),
        (r"PlayStation|Nintendo|Xbox", "game_console", HINT),
        (r"\b(iPhone|iPad)\b|Android [\d.]+(?:; (?:\w\w-\w\w; )?(?P<model>[^;)]+) Build)?", "phone", HINT),
        (r"Windows NT|Macintosh|X11; |^Microsoft[ -](NCSI|CryptoAPI|WNS|Delivery)", "pc", HINT),
        (r"APT-HTTP|^libdnf", "computer", HINT),
        (r"ESP(8266|32)", "smart_home", HINT),
    ]),
    "name": ("its name is", [
        (r"\b(desktop|laptop|notebook)\b|-pc(-\d+)?$|macbook|\bimac\b|mac-?mini|thinkpad", "pc", SYSTEM),
        (r"iphone|ipad|ipod|^(samsung-)?galaxy-|^(pixel|redmi|oneplus)|^windows-phone", "phone", PRODUCT),
        (r"^android([-_][0-9a-f]+)?$", "phone", PERSON),
        (r"^(br[nw]|npi|hp|epson|canon|km|rnp|xrx|et)(?=[0-9a-f]{6}([0-9a-f]{6})?$)|laserjet|officejet|deskjet", "printer", SYSTEM),
        (r"^ds-2c[de]|^axis-[0-9a-f]{12}$|^ip-?cam", "camera", SYSTEM),
        (r"apple-?tv|chromecast|^roku|^lgwebostv|^osmc|^libreelec|^brightsign", "tv", SYSTEM),
        (r"homepod|^sonos|^google-(home|nest)", "speaker", SYSTEM),
        (r"^xbox|^ps[345]-", "game_console", SYSTEM),
        (r"^(shelly|tasmota|wemo|wled|philips-hue)|^esp(32|ressif)?([-_][0-9a-f]{6})?$", "smart_home", SYSTEM),
        (r"^(diskstation|truenas|freenas|nas)\b", "storage", SYSTEM),
        (r"^switch(?=[0-9a-f]{6}\b)", "switch", SYSTEM),
        (r"^sep(?=[0-9a-f]{12}$)", "telephone", SYSTEM),
        (r"^raspberrypi", "computer", GENERAL),
    ]),
    "maker": ("its maker is", [  # only those that make one kind
        (r"^(Brother Industries|Seiko Epson|Lexmark|Xerox|Kyocera (Doc|Disp)|Ricoh|Konica Minolta|Zebra Tech)", "printer", HINT),
        (r"Hikvision|Dahua|^Axis Comm|^Vivotek|^Mobotix|^Reolink", "camera", HINT),
        (r"^(Roku|Vizio|BrightSign)", "tv", HINT),
        (r"^(Sonos|Bose)", "speaker", HINT),
        (r"^(Nintendo|Sony Interactive)", "game_console", HINT),
        (r"^(Espressif|Tuya|Signify|Philips Lighting|Nest Labs|ecobee|Shelly|Withings|tado)", "smart_home", HINT),
        (r"Yealink|^(Polycom|snom|Fanvil)", "telephone", HINT),
        (r"^(Synology|QNAP)", "storage", HINT),
        (r"^(WAGO|Beckhoff|Rockwell Auto|Pilz|Telemecanique|SMA Regel|Schweitzer Eng)", "controller", HINT),
    ]),
}  # fmt: skip


@cache
def _compiled(source: str) -> list[tuple[re.Pattern[str], str, int]]:
    return [(re.compile(pattern, re.IGNORECASE | re.DOTALL), kind, rank) for pattern, kind, rank in RULES[source][1]]


@lru_cache(maxsize=256)
def read(source: str, text: str) -> tuple[Guess, dict[str, str]]:
    """What these words make of a device, and the model and firmware in them."""
    for pattern, kind, rank in _compiled(source):
        if found := pattern.search(text):
            facts = {name: _quoted(words) for name, words in found.groupdict().items() if words}
            sign = facts.get("model") or _quoted(text if source in ("name", "maker") else found[0])
            return Guess(rank, kind, f'{RULES[source][0]} "{sign}"') if kind else UNKNOWN, facts
    return UNKNOWN, {}


def _quoted(words: str) -> str:
    return printable(words.strip("; "))[:LONGEST_QUOTE]
