"""An operator's words, and the words that the tools' names use for the same things."""

FILLER = """
a about already an and any are as at be been by can could did do does for from had has have here i
in into is it its just me my need now of on onto or our please right s should so still t that the
their them there these this those to up us want was we were what when where which will with would
you your
"""
# In a name, these say nothing that a request has to say.
NAME_FILLER = "get list iam webftp system workspace remote server work info usage detail entries"

QUESTION_OPENERS = """
who whose what which when where why how is are was were am do does did has have can could should
would will show list display tell check
"""
ORDER_OPENERS = """
abort ack acknowledge add alert allow apply approve assign attach bind block bounce bump cancel
change clone close create deactivate decommission delete deny deploy detach disable disconnect
dismiss drop edit enable end erase execute exempt extend fix generate give grant increase install
invalidate invite issue kick kill let link lock lower make mark modify move mute notify onboard
overwrite patch pause permit pin point post power put raise reboot refresh regenerate register
reject remove rename renew replace request restart restore resume retry revert revoke roll rotate
run send set shut sign silence start stop subscribe suspend take terminate turn undo unsubscribe
update upgrade upload warn withdraw write
"""

# A word or phrase on the right also stands for the one on the left. Endings do not matter.
SYNONYMS = {
    "server": "host, machine, node, box, vm, instance",
    "user": "person, people, colleague, coworker, employee, someone, somebody, teammate, staff, "
    "account, contractor",
    "group": "team, squad, department",
    "member": "belong, membership",
    "delete": "remove, drop, erase, destroy, get rid of, purge, wipe, no longer need",
    "remove": "take out, take off, uninstall, drop, kick",
    "create": "add, make, new, generate, set up, define",
    "add": "give, grant, put, join",
    "update": "change, edit, modify, adjust, rename, raise, lower, increase, decrease, disable, "
    "enable, different, fix, correct, pause, switch, bump, move, point, set",
    "edit": "change, modify, replace",
    "list": "show, enumerate, exist, how many",
    "execute": "run, exec, launch",
    "cancel": "abort, withdraw, take back, call off, retract",
    "continue": "resume, carry on, go on, proceed",
    "deny": "reject, refuse, decline",
    "revoke": "invalidate",
    "close": "kill, terminate, end",
    "undo": "roll back, rollback, revert, restore, put back",
    "compare": "diff, differ, drift, same, identical, consistent",
    "search": "grep, look for, mention, contain",
    "multi": "every, everywhere, fleet, across",
    "shutdown": "turn off, power off, switch off, shut down",
    "reboot": "bounce, power cycle",
    "upgrade": "newest, latest version, patch",
    "upload": "from my laptop, from my computer, from my machine",
    "download": "fetch, grab, to my laptop, to my computer, to my machine",
    "bulk": "several, multiple, at once, these",
    "file": "config, conf, configuration, folder, directory, path, etc, var, srv",
    "fleet run": "rollout",
    "whoami": "am i",
    "unregister": "remove, delete, retire",
    "summary": "summarise, summarize",
    "override": "exception, exempt",
    "subscription": "subscribe",
    "write": "overwrite, save",
    "assign": "link, bind",
    "traffic": "throughput",
    "admin": "administrator, superuser",
    "agent": "alpamon",
    "certificate": "cert, ssl, tls, https, x509",
    "authority": "ca",
    "sign request": "csr",
    "api token": "apikey, api key, credential",
    "registration": "enrol, enroll, enrolment, enrollment",
    "application": "service account, machine identity, bot",
    "acl": "allowlist, whitelist, allow, permit, let, may",
    "alert": "alarm, warn",
    "rule": "threshold",
    "cpu": "processor",
    "memory": "ram",
    "disk": "drive, volume, storage",
    "package": "software",
    "os": "operating system, distribution, distro, kernel",
    "note": "comment, reminder, memo",
    "terminal": "websh, console, tty",
    "webhook": "hook",
    "mfa": "2fa, multifactor, two factor, second factor, multi factor",
    "sudo": "root, privilege",
}
