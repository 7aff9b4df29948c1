"""What a command must see through pytorch-run, with every engine and however it is started.

Each case is a script for bash, and its output. The script starts in /scratch/me/run, and $RUN is "pytorch-run" or "sudo pytorch-run".
"""

import shlex


def python(code):
    return f"$RUN python -c {shlex.quote(code)}"


def inside(script):
    return f"$RUN sh -c {shlex.quote(script)}"


def once(path):
    """Wait until a file exists."""
    return f"for try in $(seq 600); do [ -e {path} ] && break; sleep 0.1; done"


# The command and a child of it both hold a lock, for as long as they live.
HOLDER = "import fcntl, os, time; f = open('lock', 'w'); fcntl.flock(f, fcntl.LOCK_EX); os.fork(); open('up', 'w'); time.sleep(300)"
ENDED = "flock --wait 15 lock echo ended"
CLOSE_TERMINAL = """
import os, pty, sys, time
child, terminal = pty.fork()
if child == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
while not os.path.exists("up"):
    time.sleep(0.1)
os.close(terminal)
"""
ON_USR1 = "import signal, time; signal.signal(10, lambda *_: exit(42)); open('up', 'w'); time.sleep(300)"
DEVICES = "echo ${ROCR_VISIBLE_DEVICES-$(ls /dev/dri)} | sed s/renderD129/1/"  # Apptainer leaves all files in view.

FOLDERS = {
    "the home": (python("import os; open(os.path.expanduser('~/ckpt'), 'w').write('saved')") + "; cat ~/ckpt", "saved"),
    "a cache": (inside("mkdir -p ~/.cache/torch; echo model >~/.cache/torch/m") + "; cat ~/.cache/torch/m", "model"),
    "temporary files": (
        "echo in >/tmp/case; " + inside("cp /tmp/case /var/tmp/case; echo out >>/tmp/case") + "; cat /var/tmp/case /tmp/case",
        "in in out",
    ),
    "a path that only the code knows": (
        "cd; touch /archive/a; "
        + python("import glob; print(*glob.glob('/arch' + 'ive/*')); open('/scr' + 'atch/me/b', 'w')")
        + "; ls /scratch/me",
        "/archive/a b run",
    ),
    "a colleague's home": (inside("cat /home/deploy/public"), "shared"),
    "the site's folders beside the image's": (inside("cat /opt/apps/note /srv/sets/note"), "apps sets"),
    "the working directory": (inside("pwd; cat ../../note"), "/scratch/me/run scratch"),
    "a system folder as the working directory": ("cd /etc; " + inside("pwd; ls debian_version"), "/workspace debian_version"),
    "files are the caller's": ("umask 077; " + inside("touch made") + "; [ -O made ] && stat -c %a made", "600"),
    "-B": (
        "mkdir in kept; echo x >in/x; $RUN -B in:/in:ro,kept:ro,in:$PWD/new,in/x:/mnt/x"
        " sh -c 'cat /in/x new/x /mnt/x; touch /in/y kept/y 2>&1 | grep -c Read-only'; [ -O new ] && ls in kept new",
        "x x x 2 in: x kept: new:",
    ),
    "the site's read-only folder": (
        inside("touch /data/y /scratch/sets/y 2>&1 | grep -c Read-only; ls /data/Packages"),
        "2 /data/Packages",
    ),
    "a write that would be lost": (
        inside("for place in /out /opt/conda/x /usr/x /workspace/x; do mkdir -p $place || echo refused; done"),
        "refused " * 4,
    ),
    "the image's own programs": (inside("python -c 'import pip; print(pip.__file__[:10])'; own-tool"), "/opt/conda image"),
}

LINKS = {
    "a link in the home": ("cd; touch /archive/a; ln -s /archive data; " + inside("ls data/a"), "data/a"),
    "a link in the cache": (
        "mkdir -p ~/.cache; ln -s /archive ~/.cache/huggingface; cd; " + inside("touch ~/.cache/huggingface/m") + "; ls /archive",
        "m",
    ),
    "a link at the top": (inside("cat /work/note"), "scratch"),
    "a working directory behind a link": ("cd /work/me/run; " + inside("touch made") + "; ls", "made"),
}

VARIABLES = {
    "the job's": ("export RANK=3 SLURM_JOB_NAME='a b'; MASTER_ADDR=n1 " + inside("echo $RANK $SLURM_JOB_NAME $MASTER_ADDR"), "3 a b n1"),
    "the user's": (
        "HF_HOME=/archive https_proxy=http://p:1 NOTES='$(id), \"b\"' " + inside("echo $HF_HOME $https_proxy $NOTES"),
        '/archive http://p:1 $(id), "b"',
    ),
    "-e": ("CC=gcc $RUN -e CC -e B=2 -e LANG=C sh -c 'echo $CC $B $LANG'", "gcc 2 C"),
    "the host's stay out": ("CUDA_HOME=/x SLURM_JWT=x LD_LIBRARY_PATH=/x " + inside("env | grep -e =/x -e JWT -e SUDO_ | wc -l"), "0"),
    "PYTHONPATH": ("echo 'print(7)' >/archive/helper.py; PYTHONPATH=/archive " + python("import helper"), "7"),
    "no value is in argv": ("KEY=secret $RUN --dry-run -e KEY | sed -n /secret/p", ""),
    "a passwd entry": (
        '[ "$('
        + python("import os, pwd; e = pwd.getpwuid(os.getuid()); print(e.pw_name, e.pw_dir, os.environ['USER'])")
        + ')" = "$(whoami) $HOME $(whoami)" ] && echo same',
        "same",
    ),
    "the job's device": ("SLURM_JOB_ID=5 SLURM_JOB_GPUS=1 " + inside(DEVICES), "1"),
    "the user's device": ("ROCR_VISIBLE_DEVICES=1 " + inside(DEVICES), "1"),
    "which PyTorch it is": (
        f"read digest release < <({inside('echo $PYTORCH_DIGEST $PYTORCH_RELEASE')})"
        '; $RUN --list | grep -c " ${digest:7:12} .*default"; $RUN --use $release echo again; $RUN --use ${digest:7:6} echo again',
        "1 again again",
    ),
}

SIGNALS = {
    "USR1": (f"{python(ON_USR1)} & {once('up')}; sleep 0.5; kill -USR1 $!; wait $! || echo $?", "42"),
    "KILL": (f"{python(HOLDER)} & {once('up')}; disown; kill -KILL $!; {ENDED}", "ended"),
    "a closed terminal": (f"/usr/bin/python3 -c {shlex.quote(CLOSE_TERMINAL)} {python(HOLDER)}; {ENDED}", "ended"),
}

PACKAGES = {
    "pip": (
        "$RUN pip install -q tabulate >/dev/null; $RUN pip freeze --local | cut -d= -f1; $RUN tabulate --help >/dev/null"
        "; $RUN pip uninstall -qy tabulate; $RUN pip freeze --local",
        "tabulate",
    ),
    "a venv": (
        "$RUN python -m venv --system-site-packages v; . v/bin/activate; $RUN pip install -q tabulate >/dev/null; "
        + python("import tabulate; print(tabulate.__file__[:17])"),
        "/scratch/me/run/v",
    ),
}

CASES = {**FOLDERS, **LINKS, **VARIABLES, **SIGNALS, **PACKAGES}
