"""The programs of a home or an office, each started on a `Machine` with every outside service turned off."""

from tests.lab.sandbox import PASSWORD, USER
from tests.support.netns import run

DNSMASQ = "dnsmasq", "--keep-in-foreground", "--log-facility=-", "--conf-file=/dev/null", "--no-resolv", "--no-hosts"


def dnsmasq(machine, *options, name="dnsmasq"):
    machine.start(name, *DNSMASQ, "--user=root", "--pid-file", *options)


def dhcp_server(machine, first, last, router, *resolvers, options=()):
    """Leases last two minutes, so clients renew them all the time."""
    subnet, leases = machine.scene.subnet, machine.folder / "leases"
    pool = f"--dhcp-range={subnet}.{first},{subnet}.{last},2m", f"--dhcp-leasefile={leases}", "--no-ping", "--port=0"
    ways = f"--dhcp-option=3,{router}", f"--dhcp-option=6,{','.join(resolvers)}"
    dnsmasq(machine, *pool, *ways, *options, name="dhcpd")


def unbound(machine, upstream, blocked):
    lines = ["server:", "interface: 0.0.0.0", "interface-automatic: yes", "access-control: 0.0.0.0/0 allow"]
    lines += ['username: ""', 'chroot: ""', 'pidfile: ""', "use-syslog: no", 'module-config: "iterator"']
    lines += ['local-zone: "test." nodefault', *(f'local-zone: "{name}" always_nxdomain' for name in blocked)]
    lines += ["forward-zone:", 'name: "."', f"forward-addr: {upstream}"]
    machine.start("unbound", "unbound", "-d", "-c", machine.write("unbound.conf", "\n".join(lines) + "\n"))


def avahi(machine, **services):
    """Each service is a port and its TXT records."""
    for name, (port, *texts) in services.items():
        records = "".join(f"<txt-record>{text}</txt-record>" for text in texts)
        service = f"<service><type>_{name.replace('_', '-')}._tcp</type><port>{port}</port>{records}</service>"
        group = f'<service-group><name replace-wildcards="yes">%h</name>{service}</service-group>'
        machine.write(f"etc-avahi-services/{name}.service", group)
    conf = machine.write("avahi.conf", "[server]\nenable-dbus=no\n[wide-area]\nenable-wide-area=no\n")
    machine.start("avahi", "avahi-daemon", "-f", conf, "--no-drop-root", "--no-chroot", "--no-rlimits")


def samba(machine):
    (share := machine.folder / "share").mkdir()
    share.chmod(0o777)
    lines = ["[global]", "load printers = no", "disable spoolss = yes", "cache directory = /tmp"]
    lines += ["private dir = /var/lib/samba", "[share]", f"path = {share}", "read only = no"]
    conf = machine.write("smb.conf", "\n".join(lines) + "\n")
    machine.run("smbpasswd", "-c", conf, "-s", "-a", USER, input=f"{PASSWORD}\n{PASSWORD}\n")
    for daemon in ("smbd", "nmbd"):
        machine.start(daemon, daemon, "--foreground", "--no-process-group", "-s", conf)


def use_share(machine, server):
    """The server is found by a NetBIOS broadcast."""
    letter = machine.write("letter.txt", "Dear all,\n" * 2000)
    work = f"ls; put {letter} {machine.name}.txt; get {machine.name}.txt /dev/null"
    machine.run("smbclient", f"//{server.name}/share", "-R", "bcast", "-U", f"{USER}%{PASSWORD}", "-c", work)


def cups(machine):
    folders = "ServerRoot", "RequestRoot", "StateDir", "CacheDir", "TempDir"
    for folder in folders:
        (machine.folder / folder).mkdir()
    lines = [f"{each} {machine.folder / each}" for each in folders]
    lines += ["FileDevice Yes", "ErrorLog stderr", "AccessLog stderr", "PageLog stderr", "Printcap /tmp/printcap"]
    queue = "<Printer laser>\nDeviceURI file:///dev/null\nState Idle\nAccepting Yes\nShared Yes\n</Printer>\n"
    machine.write("ServerRoot/printers.conf", queue)
    conf = machine.write(
        "cupsd.conf", "Port 631\nServerAlias *\n<Location />\nOrder allow,deny\nAllow all\n</Location>\n"
    )
    machine.start("cups", "cupsd", "-f", "-c", conf, "-s", machine.write("cups-files.conf", "\n".join(lines) + "\n"))
    avahi(machine, ipp=(631, "txtvers=1", "rp=printers/laser", "ty=Brother HL-L2350DW series"))


def print_letter(machine, printer):
    machine.run("lpstat", "-h", printer.address, "-p")
    machine.run("lp", "-h", printer.address, "-d", "laser", "-o", "raw", machine.write("page.txt", "Minutes\n" * 3000))


def syncthing(*machines):
    """They find each other by broadcast, and share one folder."""
    homes = {machine: machine.folder / "syncthing" for machine in machines}
    for machine, home in homes.items():
        machine.run("syncthing", "generate", f"--home={home}", "--no-default-folder", "--skip-port-probing")
    ids = [machine.run("syncthing", f"--home={home}", "--device-id").strip() for machine, home in homes.items()]
    off = "globalAnnounceEnabled", "relaysEnabled", "natEnabled", "crashReportingEnabled", "startBrowser"
    options = "".join(f"<{name}>false</{name}>" for name in off)
    options += "<urAccepted>-1</urAccepted><autoUpgradeIntervalH>0</autoUpgradeIntervalH>"
    options += "<stunKeepaliveStartS>0</stunKeepaliveStartS>"
    devices = "".join(f'<device id="{id}"><address>dynamic</address></device>' for id in ids)
    for machine, home in homes.items():
        path = machine.write("synced/.stfolder/kept", "").parents[1]
        folder = f'<folder id="papers" path="{path}" rescanIntervalS="60">{devices}</folder>'
        body = f'{folder}{devices}<gui enabled="false"/><options>{options}</options>'
        machine.write("syncthing/config.xml", f'<configuration version="36">{body}</configuration>')
        words = "syncthing", "serve", f"--home={home}", "--no-restart", "--no-upgrade"
        machine.start("syncthing", "env", "STHASHING=standard", *words)


def minidlna(machine):
    """Its one track is silence, a megabyte long."""
    (media := machine.folder / "media").mkdir()
    (media / "concert.mp3").write_bytes((b"\xff\xfb\x90\x00" + bytes(413)) * 2500)
    conf = f"media_dir={media}\ndb_dir={machine.folder}/dlna\nlog_dir=/tmp\nport=8200\nnotify_interval=60\ninotify=no\n"
    machine.start("minidlna", "minidlnad", "-S", "-f", machine.write("dlna.conf", conf), "-P", "/tmp/dlna.pid")


def keepalived(machine, number, address, priority, virtual_mac):
    mac = "use_vmac\nvmac_xmit_base\n" * virtual_mac
    instance = f"interface eth0\nvirtual_router_id {number}\npriority {priority}\n{mac}"
    conf = f"vrrp_instance lab {{\n{instance}virtual_ipaddress {{\n{address}/24\n}}\n}}\n"
    pids = "-p", "/tmp/keepalived.pid", "-r", "/tmp/vrrp.pid"
    machine.start("keepalived", "keepalived", "-n", "-l", "--vrrp", "-f", machine.write("keepalived.conf", conf), *pids)


def chrony(machine, source):
    """`-x` leaves the real clock alone."""
    conf = f"{source}\nallow\nlocal stratum 8\ncmdport 0\nbindcmdaddress /\npidfile /tmp/chrony.pid\n"
    machine.start("chrony", "chronyd", "-x", "-d", "-u", "root", "-f", machine.write("chrony.conf", conf))


def lldpd(machine):
    machine.start("lldpd", "lldpd", "-d", "-I", "eth0", "-u", "/tmp/lldpd.socket")


def browser(machine, url):
    """Each page of the lab's web leads on to another after a while."""
    flags = "--headless", "--no-sandbox", "--disable-gpu", "--ignore-certificate-errors", "--remote-debugging-port=0"
    quiet = "--disable-background-networking", "--disable-component-update", "--no-first-run", "--no-proxy-server"
    machine.start(
        "browser", "chromium", *flags, *quiet, "--incognito", f"--user-data-dir={machine.folder}/browser", url
    )


def web_server(machine, root):
    key, certificate = machine.folder / "key.pem", machine.folder / "certificate.pem"
    curve = "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"
    run("openssl", "req", "-x509", *curve, "-nodes", "-subj", "/CN=lab.test", "-keyout", key, "-out", certificate)
    folders = " ".join(f"{use}_temp_path /tmp;" for use in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    tls = f"listen 443 ssl http2; ssl_certificate {certificate}; ssl_certificate_key {key};"
    server = f"server {{ listen 80; {tls} root {root}; location = /generate_204 {{ return 204; }} }}"
    conf = "daemon off; master_process off; pid /tmp/nginx.pid; error_log stderr; events {}"
    conf += f" http {{ access_log off; {folders} {server} }}"
    machine.start("nginx", "nginx", "-c", machine.write("nginx.conf", conf))
