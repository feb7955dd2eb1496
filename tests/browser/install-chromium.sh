#!/usr/bin/env bash
# Installs Chromium unless it is on the PATH. The argument is the Python that has Playwright.
set -euo pipefail
if command -v chromium >/dev/null; then
    exit
elif [ "$(id -u)" = 0 ] && [ -f /etc/debian_version ] && ! grep -qi ubuntu /etc/os-release; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium >/dev/null
else
    "$1" -m playwright install chromium
fi
