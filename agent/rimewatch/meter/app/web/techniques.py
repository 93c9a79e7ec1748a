# cython: language_level=3, cdivision=True, wraparound=False, initializedcheck=False, auto_pickle=False
"""Recognise an attack technique in one unescaped field of a web request.

Honest requests carry scripts and SQL too, as whole documents. An injection is different: it begins as a plain value
of one word, and then breaks out of the command, path or query that the server puts it into.
"""

import cython
from cython.cimports.rimewatch.meter.app.web.techniques import (
    CODE,
    JNDI,
    NONE,
    SHELL,
    SHELLSHOCK,
    SQL,
    TRAVERSAL,
    Match,
)
from cython.cimports.rimewatch.meter.core.span import Span, Words, after, find, first, holds, starts, u8, until

TECHNIQUES = ("", "shell", "traversal", "jndi", "shellshock", "sql", "code")

LONGEST_VALUE = cython.declare(cython.int, 100)  # before a break-out
FOLDERS = cython.declare(Words, b"/bin/|/usr/bin/|/sbin/|/usr/sbin/|/system/bin/")
# These stand in no list of columns or programs. The next do, so they need an argument that only a shell is given.
UNMISTAKABLE = cython.declare(Words, b"whoami|telnetd|mkfifo|systeminfo|ifconfig|ipconfig|net user")
PROGRAMS = cython.declare(Words, b"uname|busybox|chmod|nslookup|certutil|powershell|cmd.exe")
COMMANDS = cython.declare(
    Words,
    b"wget|curl|tftp|ftpget|ncat|nc|socat|bash|sh|cat|ls|id|cd|rm|cp|ping|sleep|echo|pwd|touch|dig|dir|type|base64|"
    b"python3|python|perl|php|cmd|reboot|killall|netstat|ps|expr|printf|nohup",
)
WHOLE_COMMANDS = cython.declare(Words, b"id|ls|dir|pwd|ps|netstat|reboot|sh|bash|uname|busybox")  # with no argument
# How honest one-line scripts begin, and what they put into their paths and settings.
SCRIPT_OPENINGS = cython.declare(Words, b"hostname|uptime|date|pwd|env|sync|clear|make|whoami")
VARIABLES = cython.declare(Words, b"pwd)|dir)|type)|cmd)|rm)|cp)|python)|id -u)|id -g)|uname -m)|uname -s)|uname -r)")
ROOT_FILES = cython.declare(
    Words,
    b"etc/passwd|etc/shadow|etc/hosts|etc/group|etc/issue|etc/config/|proc/self/|proc/version|proc/kcore|bin/sh|bin/bash|"
    b"etc/./|root/.|var/log/auth.log|windows/win.ini|boot.ini",
)
OTHER_FILES = cython.declare(Words, b".ssh/|win.ini|system.ini|system32/|web-inf/web.xml|wp-config.php")
ROOT_FOLDERS = cython.declare(Words, b"etc/|proc/|dev/|mnt/|var/|root/|windows/")
SQL_BREAKS = cython.declare(
    Words,
    b"union select|union all select|union distinct select|waitfor delay|drop table|exec xp_|exec master.|"
    b"select pg_sleep(|select sleep(|union(select",
)
SQL_PROBES = cython.declare(
    Words, b"sleep(|pg_sleep(|benchmark(|extractvalue(|updatexml(|(select |ascii(subs|convert(int,|load_file(|if(now("
)
CALLS = cython.declare(
    Words,
    b"getruntime().exec(|java.lang.processbuilder|shell_exec(|passthru(|system(|eval(base64_decode(|eval($_|"
    b"popen(|execsync(",
)
COMMAND_LINES = cython.declare(Words, b"cat /etc/|cd /tmp|rm -rf /|wget http|/bin/sh -c|/bin/bash -c|/bin/busybox")
DOWNLOADS = cython.declare(Words, b"wget |curl |tftp |ftpget ")
NOTHING = cython.declare(Match, Match(technique=NONE, start=0, end=0))


@cython.cfunc
@cython.exceptval(check=False)
def is_digit(letter: cython.int) -> cython.bint:
    return ord("0") <= letter <= ord("9")


@cython.cfunc
@cython.exceptval(check=False)
def is_address(text: Span) -> cython.bint:
    """Whether it begins with an IPv4 address."""
    at: cython.Py_ssize_t = 0
    dots: cython.int = 0
    while is_digit(u8(text, at)) or (u8(text, at) == ord(".") and is_digit(u8(text, at - 1))):
        dots += u8(text, at) == ord(".")
        at += 1
    return dots == 3 and is_digit(u8(text, at - 1))


@cython.cfunc
@cython.exceptval(check=False)
def is_private(address: Span) -> cython.bint:
    second: cython.int = 10 * (u8(address, 4) - ord("0")) + u8(address, 5) - ord("0")
    if starts(address, b"172.") and u8(address, 6) == ord("."):
        return 16 <= second <= 31
    return starts(address, b"10.|127.|192.168.") != 0


@cython.cfunc
@cython.exceptval(check=False)
def word_at(text: Span, words: Words) -> cython.Py_ssize_t:
    """The length of the word, if the text begins with a whole one of these."""
    size: cython.Py_ssize_t = starts(text, words)
    return size if size == text.size or u8(text, size) in b" ;|&)`'\">\n\r#" else 0


@cython.cfunc
@cython.exceptval(check=False)
def command_at(text: Span, alone: cython.bint) -> cython.Py_ssize_t:
    """Where the name of a shell command ends. With `alone`, a common word counts without an argument."""
    folder: cython.Py_ssize_t = starts(text, FOLDERS)
    size: cython.Py_ssize_t = word_at(after(text, folder), UNMISTAKABLE)
    if size:
        return folder + size
    program: cython.Py_ssize_t = word_at(after(text, folder), PROGRAMS)
    size = program or word_at(after(text, folder), COMMANDS)
    if not size:
        return 0
    argument: Span = after(text, folder + size + 1)
    if u8(text, folder + size) != ord(" ") or not argument.size or u8(argument, 0) in b";|&#":
        is_whole: cython.bint = alone and word_at(text, WHOLE_COMMANDS)
        return folder + size if folder or is_whole or starts(argument, b"/tmp/") else 0
    is_shell: cython.bint = (
        starts(argument, b"/|~/|$|`|http:|https:|ftp:|c:/")
        or (u8(argument, 0) == ord("-") and u8(argument, 1) > ord(" ") and not is_digit(u8(argument, 1)))
        or is_address(argument)
        or (starts(text, b"sleep|expr|chmod") and is_digit(u8(argument, 0)))
        or starts(text, b"wget|tftp|chmod x |chmod u x ")
        or (program and (alone or word_at(argument, COMMANDS) or word_at(argument, UNMISTAKABLE)))
        or (starts(text, b"curl|ping|nc|dig|nslookup") and holds(until(argument, b" ;|&"), b"."))
    )
    return folder + size if folder or is_shell or (alone and starts(text, b"echo")) else 0


@cython.cfunc
@cython.exceptval(check=False)
def is_host(text: Span) -> cython.bint:
    """What a form that pings or traces expects, and so what an injection into one begins with."""
    return is_address(text) or starts(text, b"localhost") != 0


@cython.cfunc
@cython.exceptval(check=False)
def is_wording(value: Span, at: cython.Py_ssize_t) -> cython.bint:
    """Whether the mark at `at` is punctuation: in a title such as `Music | CD`, a row of a table, or Markdown."""
    mark: cython.int = u8(value, at)
    line: Span = until(value, b"\r\n")
    if mark == ord("`"):
        rest: Span = after(line, until(after(line, 1), b"`").size + 2)
        return not at and u8(rest, 0) in b" ,:" and ord("a") <= u8(rest, 1 + (u8(rest, 0) != ord(" "))) <= ord("z")
    if mark == ord("|") and not at and u8(line, line.size - 1) == mark:
        return until(after(line, 1), b"|").size < line.size - 2
    if not at or mark not in b"|&" or u8(value, at + 1) != ord(" ") or starts(after(value, at + 2), FOLDERS):
        return False
    word: Span = first(value, at - 1)
    is_name: cython.bint = not (is_host(word) or holds(word, b".|'|\"") or is_digit(u8(word, 0)))
    return is_name and u8(value, at - 1) == ord(" ") and not holds(first(after(value, at), 24), b" /etc/| http")


@cython.cfunc
@cython.exceptval(check=False)
def shell_break(value: Span, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Where the command ends that the separator at `at` would make a shell run."""
    mark: cython.int = u8(value, at)
    if mark == ord("$") and (u8(value, at + 1) != ord("(") or starts(after(value, at + 2), VARIABLES)):
        return 0
    if is_wording(value, at):
        return 0
    start: cython.Py_ssize_t = at + 1 + (mark == ord("$") or (mark in b"|&" and u8(value, at + 1) == mark))
    start += u8(value, start) == ord(" ")
    before: Span = first(value, at)
    # A list may be `name;id`, and MySQL quotes `id`. No list begins with a separator, an address or a stray quote.
    is_unquoted: cython.bint = at > 0 and until(before, b"'\"").size == at - 1
    alone: cython.bint = mark == ord("$") or (mark != ord("`") and (is_host(before) or not at or is_unquoted))
    size: cython.Py_ssize_t = command_at(after(value, start), alone)
    # A pattern offers its choices as `web|whoami`.
    is_choice: cython.bint = mark == ord("|") and start == at + 1 and at > 1 and u8(value, start + size) != ord(" ")
    if is_choice and not (alone or u8(value, start) == ord("/") or u8(value, at - 1) == mark):
        return 0
    return start + size if size else 0


@cython.cfunc
@cython.exceptval(check=False)
def comparison_at(text: Span) -> cython.Py_ssize_t:
    """Where a comparison of two constants ends, as in `1=1` or `'a'='a`. Only somebody probing asks for that."""
    left: Span = until(first(text, 16), b"= ")
    if not left.size or not (is_digit(u8(text, 0)) or u8(text, 0) in b"'\""):
        return 0
    at: cython.Py_ssize_t = left.size + (u8(text, left.size) == ord(" "))
    if u8(text, at) != ord("="):
        return 0
    at += 1 + (u8(text, at + 1) == ord(" "))
    is_constant: cython.bint = is_digit(u8(text, at)) or u8(text, at) in b"'\"" or at == text.size
    size: cython.Py_ssize_t = 1 if is_constant else starts(after(text, at), b"(select |cast(|convert(")
    return at + size if size else 0


@cython.cfunc
@cython.exceptval(check=False)
def sql_break(value: Span, at: cython.Py_ssize_t) -> cython.Py_ssize_t:
    """Where the SQL ends that follows a closing quote, or a number, at `at`."""
    is_quoted: cython.bint = u8(value, at) in b"'\""
    is_stray: cython.bint = until(value, b"'").size == at
    at += is_quoted
    while u8(value, at) in b" );":
        at += 1
    size: cython.Py_ssize_t = starts(after(value, at), SQL_BREAKS)
    if size:
        return at + size
    rest: Span = after(value, at)
    if is_quoted and starts(rest, b"order by ") and is_digit(u8(rest, 9)):
        return at + 10
    if is_stray and starts(rest, b"-- -|-- |--") == rest.size > 0:  # the rest of the query is made a comment
        return at + 2
    joint: cython.Py_ssize_t = starts(rest, b"or not |or |and |or(|and(|xor(|rlike |or'|and'")
    if is_quoted and u8(rest, 0) == u8(rest, 1) == ord("|"):
        joint = 2
    if not joint:
        return 0
    at += joint - (u8(value, at + joint - 1) == ord("'"))
    size = starts(after(value, at), SQL_PROBES) or comparison_at(after(value, at + (u8(value, at) == ord("("))))
    return at + size if size else 0


@cython.cfunc
@cython.exceptval(check=False)
def break_out(value: Span, in_url: cython.bint) -> Match:
    """Look through the first word, and just past it."""
    word: Span = until(first(value, LONGEST_VALUE), b" \n\r")
    is_number: cython.bint = word.size and is_digit(u8(value, u8(value, 0) == ord("-")))
    # After `name=`, it is a whole assignment or condition. A path or an address may hold one, and go on.
    assigns: cython.Py_ssize_t = until(word, b"=").size if not holds(until(word, b"="), b"/") else word.size
    is_script: cython.bint = not in_url and word_at(value, SCRIPT_OPENINGS)
    at: cython.Py_ssize_t
    end: cython.Py_ssize_t
    for at in range(min(assigns if assigns < word.size else word.size + 2, value.size)):
        mark: cython.int = u8(value, at)
        is_plain: cython.bint = at <= word.size or is_number
        if not is_script and (mark in b";|&`$" or (mark == ord("\n") and (in_url or is_number))):
            end = shell_break(value, at) if is_plain or mark in b";|&" else 0
            if end:
                return Match(technique=SHELL, start=at, end=end)
        if (mark in b"'\"" and at < word.size) or (is_number and mark in b" );" and is_digit(u8(value, at - 1))):
            end = sql_break(value, at)
            if end:
                return Match(technique=SQL, start=at, end=end)
    return NOTHING


@cython.cfunc
@cython.exceptval(check=False)
def traversal(value: Span, in_url: cython.bint) -> Match:
    path: Span = until(value, b" \n")
    up: cython.Py_ssize_t = find(path, b"../|..;/|file:///c:/|file:///|file:/c:/")
    if up < 0 and not (in_url and starts(path, b"/etc/passwd|/etc/shadow|c:/windows/win.ini|c:/boot.ini")):
        return NOTHING
    climbs: cython.bint = holds(path, b"../|..;/")
    climbs_far: cython.bint = in_url and holds(path, b"../../../../")
    root: cython.Py_ssize_t = up if up >= 0 else until(path, b"/").size + 1  # where a name would be one in `/`
    at: cython.Py_ssize_t
    for at in range(root, path.size):
        if u8(path, at - 1) != ord("/"):
            continue
        name: Span = after(path, at)
        if starts(after(path, at - 3), b"../|.;/") or (at - root <= 2 and u8(path, root) in b"./"):
            root = at
        size: cython.Py_ssize_t = starts(name, ROOT_FILES) if at == root else 0
        size = size or (starts(name, OTHER_FILES) if climbs else 0)
        if (
            size
            and u8(name, size - 1) not in b"/."
            and (ord("a") <= u8(name, size) <= ord("z") or u8(name, size) in b"_-")
        ):
            size = 0
        size = size or (starts(name, ROOT_FOLDERS) if climbs_far and at == root else 0)
        if size:
            start: cython.Py_ssize_t = at - (3 if starts(after(path, at - 3), b"../") else 1)
            return Match(technique=TRAVERSAL, start=start, end=at + size)
    return NOTHING


@cython.cfunc
@cython.exceptval(check=False)
def dropper(value: Span, in_url: cython.bint) -> Match:
    """One line that fetches a program from a bare address and runs it, which is how worms spread.

    A site installs its own agents so too, from a private address, with a line that is posted as it would be typed.
    """
    line: Span = until(value, b"\n")
    end: cython.Py_ssize_t = find(line, DOWNLOADS)
    rest: Span = after(line, end)
    if end < 0 or (not holds(rest, b"chmod |;sh |; sh |&& sh |&&sh |;./|; ./") and not pipes_to_shell(rest)):
        return NOTHING
    at: cython.Py_ssize_t
    for at in range(min(rest.size, LONGEST_VALUE)):
        if (not at or u8(rest, at - 1) in b" /") and is_address(after(rest, at)):
            is_typed: cython.bint = u8(value, 0) not in b";|&" and until(line, b"`$'").size >= end
            if not in_url and is_typed and is_private(after(rest, at)):
                return NOTHING
            start: cython.Py_ssize_t = end - (7 if starts(after(line, end - 7), b"ftpget") else 5)
            return Match(technique=SHELL, start=start, end=end - 1)
    return NOTHING


@cython.cfunc
@cython.exceptval(check=False)
def pipes_to_shell(text: Span) -> cython.bint:
    piped: Span = after(text, until(text, b"|").size + 1)
    return word_at(after(piped, u8(piped, 0) == ord(" ")), b"sh|bash|/bin/sh|/bin/bash") != 0


@cython.cfunc
@cython.exceptval(check=False)
def code(value: Span, in_url: cython.bint) -> Match:
    """A template, an expression or a line of PHP that starts a program."""
    if starts(value, b"php://input|expect://") and in_url:
        return Match(technique=CODE, start=0, end=starts(value, b"php://input|expect://"))
    word: Span = until(first(value, LONGEST_VALUE), b" \n")
    end: cython.Py_ssize_t = find(word, b"/invokefunction") if in_url and holds(word, b"think/") else -1
    if end >= 0:
        return Match(technique=CODE, start=end - 14, end=end)
    end = find(first(until(value, b"\n"), 24), b"md5(") if starts(value, b"<?php|<?=") else -1
    if end >= 0:  # scanners have a digest printed, to see whether their code runs
        return Match(technique=CODE, start=0, end=end)
    opening: cython.Py_ssize_t = find(word, b"${|%{|#{|{{|<?php|<?=")
    if opening < 0 and not in_url:
        return NOTHING
    line: Span = value if starts(value, b"%{") else until(value, b"\n") if opening >= 0 else until(value, b" \n")
    at: cython.Py_ssize_t
    for at in range(max(opening, 0), line.size if holds(line, CALLS) else 0):
        size: cython.Py_ssize_t = starts(after(line, at), CALLS)
        is_whole: cython.bint = not (ord("a") <= u8(line, at - 1) <= ord("z") or u8(line, at - 1) == ord("_"))
        if size and is_whole and (opening >= 0 or u8(line, at + size) in b"'\"$"):
            return Match(technique=CODE, start=at, end=at + size)
    return NOTHING


def technique_in(value: Span, in_url: cython.bint, is_command: cython.bint) -> Match:
    """`is_command`: the field's name says that it is run, and the request has no login."""
    end: cython.Py_ssize_t = find(value, b"${jndi:")
    is_remote: cython.bint = end >= 0 and starts(after(value, end), b"ldap|rmi|dns|iiop|corba|nis|nds|http|${") != 0
    if is_remote and (in_url or not holds(first(value, end), b"\n")):
        return Match(technique=JNDI, start=end - 7, end=end)
    if starts(value, b"() {") and holds(value, b";"):
        return Match(technique=SHELLSHOCK, start=0, end=4)
    end = word_at(value, b"id|whoami|uname|cat /etc/passwd|cat /etc/shadow") if is_command else 0
    if not end and in_url and starts(value, COMMAND_LINES):
        end = command_at(value, False)
    if end:
        return Match(technique=SHELL, start=0, end=end)
    found: Match = break_out(value, in_url)
    if not found.technique:
        found = dropper(value, in_url)
    if not found.technique:
        found = traversal(value, in_url)
    return found if found.technique else code(value, in_url)
