"""Made-up launchers in the ways that people write them, with what each should give."""

MOE = "-c 32768 -ngl 99 --n-cpu-moe 26"
IMAGE = "ghcr.io/ggml-org/llama.cpp"

# A launcher, and its flags.
OWN = {
    # sh
    "sh words in a variable": (f'ARGS="{MOE}"\nllama-server -m a.gguf $ARGS\n', f"-m a.gguf {MOE}"),
    "sh after cmake": (
        f"cmake --build build -t llama-server -j 16\n./build/bin/llama-server -m a.gguf {MOE}\n",
        f"-m a.gguf {MOE}",
    ),
    "sh defaults and counts": (
        ': "${N:=26}"\nT=$(($(nproc) / 2))\n'
        'llama-server -m ~/a.gguf -c ${CTX:-4096} -t $T -tb $(nproc) --n-cpu-moe "$N" "$@"',
        "-m /home/me/a.gguf -c 4096 -t 8 -tb 16 --n-cpu-moe 26",
    ),
    "sh array": (
        '#!/bin/bash\nset -e\nM="$HOME/my models"\nargs=(\n  -m "$M/a.gguf"  # it\'s big\n'
        "  # -c 1\n  -c 8192\n)\nargs+=(-ot 'blk\\.1\\.=CPU')\n"
        'exec "$BIN/llama-server" "${args[@]}"',
        r"-m|/home/me/my models/a.gguf|-c|8192|-ot|blk\.1\.=CPU",
    ),
    "sh pasted array": (
        "Mine:\nA=(\n -c 8192\n -t 4\n)\nIt's:\nllama-server ${A[@]}",
        "-c 8192 -t 4",
    ),
    "sh exports only what it exports": (
        "A=1\nCUDA_VISIBLE_DEVICES=0\nexport GGML_X=1 M=a.gguf\nOMP_Y=2 llama-server -m $M",
        "GGML_X=1 OMP_Y=2 -m a.gguf",
    ),
    "sh options that nobody gave": (
        "#!/bin/bash\nC=4096\nwhile [[ $# -gt 0 ]]; do\n case $1 in\n -c) C=$2; shift;;\n"
        " esac\ndone\n"
        'if [ -z "$T" ]; then T=6; fi\n[ "$FAST" = 1 ] && C=1\n'
        'if [ ! -f a.gguf ]; then C=2; echo "llama-server -m is missing"; exit 1; fi\n'
        "main() {\n  nohup llama-server -c $C >log 2>&1 -t $T &\n}\npkill -f llama-server -9\nmain",
        "-c 4096 -t 6",
    ),
    "sh unquoted class": (
        r"llama-server -ot blk\\.[1-3]\\.ffn=CPU -c 1",
        r"-ot blk\.[1-3]\.ffn=CPU -c 1",
    ),
    "sh regex without its quotes": (
        "llama-server -ot blk.(1|2).ffn=CPU -c 1",
        "-ot blk.(1|2).ffn=CPU -c 1",
    ),
    "sh gaps": ("llama-server -m <model> -c 512", "-m <model> -c 512"),
    "sh within tmux": (f"tmux new -d -s llm 'llama-server {MOE}'", MOE),
    "sh old program": ("./server -m a.gguf -c 512", "-m a.gguf -c 512"),
    "sh prose": (
        "Here's my setup:\n\n    me@box:~$ export GGML_X=1\n\n"
        "and it's slow with `llama-server -c 512`.",
        "GGML_X=1 -c 512",
    ),
    "sh remark in backticks": ("llama-server -ngl 99 `# all` \\\n  -c 512", "-ngl 99 -c 512"),
    "sh eval": ("C=\"llama-server -ot 'exps=CPU'\"\neval $C", "-ot exps=CPU"),
    "sh one-line if": ('C=1\nif [ -z "$X" ]; then C=512; fi\nllama-server -c $C', "-c 512"),
    "fish": ("set -gx GGML_X 1\nllama-server -c 512", "GGML_X=1 -c 512"),
    # cmd
    "bat in a new window": (
        '@echo off\nset /a C=32*16\nstart "llm" cmd /k "llama-server.exe -m m\\a.gguf -c %C%"',
        "-m m\\a.gguf -c 512",
    ),
    "bat variables": (
        "@echo off\nset MODEL=D:\\m\\a.gguf\nset CTX=32768\nllama-server.exe ^\n  -m %MODEL% ^\n"
        "  -c %ctx% ^\n  -ngl 99 --n-cpu-moe 26\npause",
        f"-m D:\\m\\a.gguf {MOE}",
    ),
    "bat no spaces": ("llama-server.exe^\n -m D:\\a.gguf^\n -c 512", "-m D:\\a.gguf -c 512"),
    "bat remark": (
        f"@echo off\nREM llama-server.exe -c 1\n:: llama-server.exe -c 2\nllama-server.exe {MOE}",
        MOE,
    ),
    "bat without exe": (
        "llama-server ^\n -m models\\a.gguf ^\n -c 512",
        "-m models\\a.gguf -c 512",
    ),
    "bat own folder": (
        'set "CUDA_VISIBLE_DEVICES=0"\n%~dp0llama-server.exe -m %~dp0models\\a.gguf ^\n -c 512',
        "CUDA_VISIBLE_DEVICES=0 -m .\\models\\a.gguf -c 512",
    ),
    "bat json": (
        'llama-server.exe ^\n --chat-template-kwargs "{\\"a\\": \\"b\\"}" ^\n -c 512',
        '--chat-template-kwargs|{"a": "b"}|-c|512',
    ),
    "bat conditions": (
        '@echo off\nsetlocal EnableDelayedExpansion\nif not defined C set C=512\nif "%1"=="big" (\n'
        "  set U=4096\n) else (\n  set U=256\n)\nif not exist a.gguf (\n  set C=1\n  exit /b 1\n)\n"
        'start "llm" /high llama-server.exe -c !C! -ub %U% -t %NUMBER_OF_PROCESSORS% > log.txt '
        "2>&1",
        "-c 512 -ub 256 -t 16",
    ),
    # PowerShell
    "ps array": (
        '$dir = "C:\\llm"\n$env:GGML_X = "1"\n$a = @(\n  "-m", "$dir\\a.gguf"  # big\n'
        "  '-c', 32768\n)\n"
        '$a += "-ngl", 99\n& "$dir\\llama-server.exe" @a --n-cpu-moe=26',
        f"GGML_X=1 -m C:\\llm\\a.gguf {MOE}",
    ),
    "ps parameters": (
        "param(\n  [int]$Ctx = 4096,\n  [switch]$Fast\n)\n<# llama-server -c 1 #>\n"
        '$m = Join-Path $PSScriptRoot "a.gguf"\n$a = @("-c", $Ctx) + @("-ts", "3,1")\n'
        'if ($Fast) {\n  $a += "-ub", 4096\n}\nelse { $a += "-ub", 256 }\n'
        ".\\llama-server.exe -m $m $a",
        "-m .\\a.gguf -c 4096 -ts 3,1 -ub 256",
    ),
    "ps process": (
        'Start-Process -FilePath .\\llama-server.exe -NoNewWindow -ArgumentList "-c 512", "-t", 4',
        "-c 512 -t 4",
    ),
    "ps bare words": (
        '$d = "D:\\m"\n.\\llama-server.exe -m $d\\a.gguf `\n'
        "  -ts 3,1 --temp 0.6 2>&1 | Tee-Object log",
        "-m D:\\m\\a.gguf -ts 3,1 --temp 0.6",
    ),
    "ps sums and comparisons": (
        "$g = 40\n$g += 10\n$g -= 1\n$c = if ($env:C) { $env:C } else { 32 * 16 }\n"
        "$a = @('-c', [string]$c)\nif ($g -gt 0) { $a += @('-ngl', $g.ToString()) }\n"
        "[Environment]::SetEnvironmentVariable('GGML_X', '1')\n.\\llama-server.exe @a -ub (2*64)",
        "GGML_X=1 -c 512 -ngl 49 -ub 128",
    ),
    "ps expression": (
        "$e = Get-Command llama-server -ErrorAction Ignore\n"
        '$line = "llama-server -c 512"\nInvoke-Expression $line',
        "-c 512",
    ),
    # docker
    "docker": (
        f"docker run --gpus all -p 8080:8080 -v ~/.cache:/root/.cache {IMAGE}:server-cuda -hf a/b "
        f"{MOE}",
        f"-hf a/b {MOE}",
    ),
    "docker named as the program": (
        f"docker run -d --name llama-server --gpus all -v /srv/m:/models {IMAGE}:server-cuda "
        f"-m /models/a.gguf {MOE}",
        f"-m /srv/m/a.gguf {MOE}",
    ),
    "docker full": (f"sudo docker run -it --gpus=all {IMAGE}:full-cuda --server {MOE}", MOE),
    "docker variables": (
        f"podman run --gpus '\"device=1,2\"' -e LLAMA_ARG_CTX_SIZE=512 -eGGML_X=1 "
        f"{IMAGE}:server-cuda",
        "CUDA_VISIBLE_DEVICES=1,2 GGML_X=1 -c 512",
    ),
    "compose": (
        f"services:\n  ui:\n    image: nginx\n  llm:\n    image: {IMAGE}:server-cuda\n"
        f"    gpus: all\n"
        "    volumes: ['${M:-/srv/m}:/models']\n    environment:\n"
        "      LLAMA_ARG_N_GPU_LAYERS: 99\n"
        "    command: >\n      -m /models/a.gguf -c ${CTX:-32768}\n      --n-cpu-moe 26\n",
        f"-m /srv/m/a.gguf {MOE}",
    ),
    "compose entrypoint": (
        "services:\n  llm:\n    build: .\n    runtime: nvidia\n"
        "    entrypoint: [/app/llama-server, -ub, 2048]\n"
        "    environment: [GGML_X=1]\n    command:\n      - -c\n      - 512\n      - -fa\n"
        "      - on\n",
        "GGML_X=1 -ub 2048 -c 512 -fa on",
    ),
    "compose shell": (
        "services:\n  llm:\n    image: mine\n    gpus: all\n    environment: {C: 512}\n"
        "    entrypoint: [sh, -c]\n    command: ['exec llama-server -c $$C']\n",
        "-c 512",
    ),
    # systemd
    "unit": (
        '[Service]\nEnvironment=CUDA_VISIBLE_DEVICES=1,2 "A=-ub 2048"\nEnvironment=C=512\n'
        "ExecStartPre=/bin/llama-server --version\nExecStart=/srv/llama-server \\\n# -t 1 \\\n"
        '  -m %h/a.gguf -c ${C} $A -ot "blk\\.1\\\\.=CPU"\nRestart=always\n',
        r"CUDA_VISIBLE_DEVICES=1,2 -m /home/me/a.gguf -c 512 -ub 2048 -ot blk\.1\.=CPU",
    ),
    "unit with a shell": (
        "[Service]\nExecStart=/bin/bash -c 'llama-server -t $$(nproc)'\n",
        "-t 16",
    ),
    # llama-swap
    "swap macros": (
        'macros:\n  "bin": /opt/llama-server\n  "latest-llama": >\n    ${bin}\n'
        "    --port ${PORT}\n  n: 1\n"
        'models:\n  "gpt":\n    macros: {n: 26}\n    env: [GGML_X=1]\n    cmd: |\n'
        "      ${latest-llama}\n"
        "      # -t 1\n      -a ${MODEL_ID} -c 32768 \\\n      -ngl 99 --n-cpu-moe ${n}\n",
        f"GGML_X=1 -a gpt {MOE}",
    ),
    "swap quoted": (f'    cmd: "llama-server --port ${{PORT}} {MOE}"', MOE),
    "swap on windows": (
        "cmd: |\n  C:\\l\\llama-server.exe\n  -m D:\\m\\a.gguf",
        "-m D:\\m\\a.gguf",
    ),
    "swap in a post": (f"It's slow:\n```yaml\n  m:\n    cmd: llama-server {MOE}\n```\nWhy?", MOE),
    # presets
    "preset": (
        "version = 1\n[*]\nn-gpu-layers = 99\nc = 1\not = a=CPU\njinja = true\n\n[small] ; mine\n"
        "model    = m/a.gguf\nLLAMA_ARG_CTX_SIZE = 512\noverride-tensor = b=CPU\nno-mmap = true\n"
        "warmup = false\nmetrics = false\ntemp = 0.7\nload-on-startup = true\n",
        "-m m/a.gguf -ngl 99 -c 512 -ot b=CPU --no-mmap --jinja --no-warmup --temp 0.7",
    ),
    "preset named for its repo": ("[a/b:Q8_0]\nc = 512\n", "-hf a/b:Q8_0 -c 512"),
}

# Also a warning's code, and what it must name.
WARNED = {
    "unset words": (
        f"llama-server {MOE} --jinja $EXTRA",
        f"{MOE} --jinja",
        "not_resolved",
        "$EXTRA",
    ),
    "unset macro": (
        f"cmd: |\n  ${{llama}} -m a.gguf {MOE}",
        f"-m a.gguf {MOE}",
        "not_resolved",
        "${llama}",
    ),
    "sourced file": (". ./my.env\nllama-server -c ${C:-512}", "-c 512", "not_resolved", "my.env"),
    "unit's file": (
        "EnvironmentFile=-/etc/llm\nExecStart=/bin/llama-server -c 512",
        *("-c 512", "not_resolved", "/etc/llm"),
    ),
    "added under a condition": (
        '#!/bin/bash\nA=(-c 512)\nif nvidia-smi; then A+=(-ngl 99); fi\nllama-server "${A[@]}"',
        *("-c 512", "not_resolved", "A (set under a condition)"),
    ),
    "a comment ends the command": (
        "#!/bin/sh\nllama-server -c 512 \\\n  # -t 3 \\\n  -ngl 99",
        *("-c 512", "line_not_continued", "Line 4 starts with -ngl"),
    ),
    "a space after the caret": (
        "@echo off\nllama-server.exe -c 512 ^ \n  -ngl 99",
        *("-c 512", "line_not_continued", "Line 3"),
    ),
    "prose": ("llama-server -c 512 is slow, and -ngl 99 crashes", "-c 512", "stray_word", "'is'"),
    "two commands": (
        "llama-server -c 512\nllama-server -c 1024",
        "-c 512",
        "first_command_taken",
        "2",
    ),
    "no gpu": (f"docker run {IMAGE}:server-cuda -c 512", "-c 512", "container_lacks_gpu", "--gpus"),
    "cpu image": (
        f"docker run --gpus all {IMAGE}:server -c 512",
        "-c 512",
        "container_lacks_gpu",
        "CPU",
    ),
    "limits": (
        f"docker run --gpus all -m 16g --cpus=4 {IMAGE}:server-cuda -c 512",
        *("-c 512", "limits_not_modelled", "-m 16g, --cpus 4"),
    ),
    "taskset": (
        "taskset -c 0-3 llama-server -c 512",
        "-c 512",
        "launcher_left_out",
        "taskset -c 0-3",
    ),
}

REFUSED = {
    "space after the first caret": (
        "@echo off\nllama-server ^ \n  -c 4096",
        "Line 3 starts with -c",
    ),
    "keys in capitals": ("[a]\nNGL = 99\n", "NGL only in lower case"),
    "unset value": ("llama-server -c $CTX", r"-c needs \$CTX"),
    "unset in cmd": ("llama-server.exe -c %CTX%", "-c needs %CTX%"),
    "unset in PowerShell": ("$a = 1\n.\\llama-server.exe -c $cfg.Ctx", r"-c needs \$cfg.Ctx"),
    "computed": ("llama-server -t $(cat /etc/cores)", "cat /etc/cores"),
    "either": (
        "#!/bin/sh\nif lspci; then C=1; else C=2; fi\nllama-server -c $C",
        "under a condition",
    ),
    "a menu's values": (
        "@echo off\nchoice\nif errorlevel 2 goto b\nset C=1\ngoto run\n:b\nset C=2\n:run\n"
        "llama-server -c %C%",
        "under a condition",
    ),
    "asked for": ("C=1\nread -p 'Context? ' C\nllama-server -c $C", "asked for or computed"),
    "counted down": ("N=40\n((N-=10))\nllama-server -ngl $N", "asked for or computed"),
    "a switch": ("$n = 9\nswitch ($p) { 's' { $n = 2 } }\nllama-server -ngl $n", "a condition"),
    "one word": ('A="-c 512"\nllama-server "$A"', "as one word"),
    "open quote": ("llama-server -m 'a.gguf -c 512", "quote"),
    "regex in a script": ("#!/bin/sh\nllama-server -ot blk.(1|2).=CPU", "Line 2"),
    "unit starts a script": ("[Service]\nExecStart=/srv/run.sh\n", "starts /srv/run.sh"),
    "unit without a backslash": ("ExecStart=/bin/llama-server -c 1\n  -t 2\n", "Line 2"),
    "broken yaml": ("models:\n  a:\n    cmd: [llama-server\n", "not YAML"),
    "broken preset": ("[a]\nc = 1\n-ngl 99\n", "Line 3"),
    "only a build": ("cmake --build build -t llama-server -j 16", "No llama-server"),
    "binary": ("llama-server -c 1\0", "NUL"),
}

BIG = {
    "doubling sh": lambda: "A=ab\n" + "A=$A$A\n" * 40 + "llama-server -a $A",
    "doubling cmd": lambda: "@echo off\nset A=ab\n" + "set A=%A%%A%\n" * 40,
    "doubling PowerShell": lambda: "$a = @(1)\n" + "$a += $a\n" * 40,
    "doubling macros": lambda: "macros: {a: '${a}${a}${a}'}\ncmd: llama-server ${a}",
    "functions that call each other": lambda: "#!/bin/sh\nf() { " + "f; " * 20 + "}\nf",
    "deep brackets": lambda: "#!/bin/sh\n" + "( " * 5000 + "llama-server -c 1" + " )" * 5000,
    "deep PowerShell": lambda: "$a = " + "@(" * 5000,
    "many commands": lambda: "llama-server -c 1\n" * 20_000,
    "open arrays": lambda: "A=(\n" * 100_000,
    "long": lambda: "llama-server -c 1 " * 30_000,
}
