"""Conversations of miners, shells and IRC, and some that only look like them. Client and server speak by turns."""

CONTROL = {
    "bitcoin miner": (b'{"id": 1, "method": "mining.subscribe", "params": []}\n', b'{"id":1,"result":[]}\n'),
    "monero miner": (b'{"id":1,"method":"login","params":{"login":"4AB","pass":"x","agent":"m/1"}}\n', b"{}\n"),
    "monero miner at work": (b'{"method":"submit","params":{"job_id":"7","nonce":"0a"}}\n', b"{}\n"),
    "getwork miner": (b'POST / HTTP/1.1\r\nHost: a.example\r\n\r\n{"method":"eth_getWork","id":1}\n', b"HTTP/1.1 200"),
    "bash": (b"bash: no job control in this shell\n",),
    "dash": (b"/bin/sh: 0: can't access tty; job control turned off\n",),
    "cmd": (b"Microsoft Windows [Version 10.0.19045]\r\n",),
    "cmd in Spanish": ("Microsoft Windows [Versión 6.1.7601]\r\n".encode("cp850"),),
    "cmd in Chinese": ("Microsoft Windows [版本 10.0.19045]\r\n".encode("gbk"),),
    "powershell prompt": (b"PS C:\\Users\\a> ", b"Get-Date\n", b"Monday\r\n"),
    "unix prompt": (b"pi@camera:~$ ", b"date\n", b"Monday\n"),
    "no prompt": (b"", b"whoami\n", b"root\n", b"ls -l\n", b"total 0\n"),
    "id": (b"", b"id\n", b"uid=0(root) gid=0(root)\n"),
}
IRC = (b"NICK a1\r\nUSER a1 0 * :a1\r\n", b":irc.example 001 a1 :Welcome\r\n", b"JOIN #a\r\n")
HONEST = {
    "json login": (b'{"method":"login","params":{"user":"a","pass":"b","agent":"app"}}\n', b"{}\n"),
    "talk of mining": (b'{"method":"search","params":["mining.subscribe"]}\n', b"{}\n"),
    "a log of a shell's error": (b"<13>host app: bash: no job control in this shell\n",),
    "a missing command": (b"sh: 1: backup: not found\n",),
    "a server that asks who is there": (b"", b"id\n", b"sensor 7\n", b"ok\n", b"21.5\n"),
    "ftp": (b"", b"220 ready\r\n", b"USER a\r\n", b"331 go on\r\n", b"PASS b\r\n", b"230 in\r\n"),
    "nats": (b"", b"PING\r\n", b"PONG\r\n", b"PING\r\n", b"PONG\r\n"),
    "a person's chat program": (b"CAP LS 302\r\n" + IRC[0], *IRC[1:]),
}


def converse(talk, turns):
    for number, data in enumerate(turns):
        talk.send(number % 2, data)
    return talk
