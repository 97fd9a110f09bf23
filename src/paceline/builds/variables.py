"""Decides which environment variables a build is given, and which of them can change its result.

A build can read any variable, so every one counts unless it is known not to matter.
"""

import fnmatch
import os
import re
from collections.abc import Iterable, Mapping

from paceline.builds.wrapper_program import ALIGN_FLAG
from paceline.config.build import Build
from paceline.system.platform import WINDOWS
from paceline.system.secrets import without_credentials, without_secrets

# The patterns are narrow on purpose. `CI_*` or `BUILD_*` would hide a project's own BUILD_TYPE.
_SHELL_AND_LOGIN = """
    _ PWD OLDPWD SHLVL SHELL PS[0-4] PROMPT PROMPT_COMMAND HISTCONTROL HISTFILE HISTFILESIZE
    HISTSIZE HISTTIMEFORMAT EDITOR VISUAL PAGER MANPAGER GIT_EDITOR GIT_PAGER BROWSER LESS LESSOPEN
    LESSCLOSE MANPATH INFOPATH USER USERNAME LOGNAME HOSTNAME MAIL MOTD_SHOWN SUDO_* TMPDIR TMP TEMP
    SSH_* GIT_ASKPASS GIT_SSH GIT_SSH_COMMAND GPG_TTY GPG_AGENT_INFO KRB5CCNAME DBUS_* XDG_SESSION_*
    XDG_RUNTIME_DIR XDG_SEAT XDG_VTNR XDG_ACTIVATION_TOKEN SESSION_MANAGER DESKTOP_STARTUP_ID
    SECURITYSESSIONID XPC_* WSL_INTEROP INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID
    MEMORY_PRESSURE_WATCH MEMORY_PRESSURE_WRITE DIRENV_* STARSHIP_* ATUIN_* _OLD_VIRTUAL_*
    VIRTUAL_ENV_PROMPT CONDA_PROMPT_MODIFIER CONDA_SHLVL MAKELEVEL MAKE_TERMOUT MAKE_TERMERR MFLAGS
"""
_TERMINAL = """
    TERM TERM_PROGRAM* TERM_SESSION_ID TERMCAP COLORTERM COLORFGBG COLUMNS LINES NO_COLOR
    FORCE_COLOR CLICOLOR* LS_COLORS LSCOLORS DISPLAY WAYLAND_DISPLAY XAUTHORITY WINDOWID TMUX TMUX_*
    STY WINDOW ZELLIJ* LC_TERMINAL* ITERM_* KITTY_* KONSOLE_* GNOME_TERMINAL_* VTE_VERSION WEZTERM_*
    ALACRITTY_* WT_SESSION WT_PROFILE_ID VSCODE_*
"""
_NETWORK = "HTTP_PROXY HTTPS_PROXY FTP_PROXY ALL_PROXY NO_PROXY"
_GITHUB = """
    GITHUB_* ACTIONS_* RUNNER_NAME RUNNER_TEMP RUNNER_TRACKING_ID RUNNER_WORKSPACE RUNNER_PERFLOG
    RUNNER_DEBUG RUNNER_TOOL_CACHE RUNNER_ENVIRONMENT RUNNER_USER IMAGEVERSION
"""
_GITLAB = """
    GITLAB_* CI_API_* CI_BUILDS_DIR CI_COMMIT_* CI_CONCURRENT_* CI_CONFIG_PATH CI_DEBUG_SERVICES
    CI_DEBUG_TRACE CI_DEFAULT_BRANCH* CI_DEPENDENCY_PROXY_* CI_DEPLOY_* CI_DISPOSABLE_ENVIRONMENT
    CI_ENVIRONMENT_* CI_EXTERNAL_PULL_REQUEST_* CI_JOB_* CI_KUBERNETES_ACTIVE CI_MERGE_REQUEST_*
    CI_NODE_INDEX CI_NODE_TOTAL CI_OPEN_MERGE_REQUESTS CI_PAGES_* CI_PIPELINE_* CI_PROJECT_*
    CI_REGISTRY* CI_RELEASE_DESCRIPTION CI_REPOSITORY_URL CI_RUNNER_* CI_SERVER* CI_TRIGGER_*
    CI_SHARED_ENVIRONMENT CI_UPSTREAM_* FF_* RUNNER_TEMP_PROJECT_DIR TRIGGER_PAYLOAD GIT_DEPTH
    GIT_STRATEGY GIT_SUBMODULE_STRATEGY
"""
_JENKINS = """
    JENKINS_* HUDSON_* BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL BUILD_DISPLAY_NAME BUILD_TIMESTAMP
    BUILD_CAUSE* ROOT_BUILD_CAUSE* BUILD_USER BUILD_USER_* JOB_NAME JOB_BASE_NAME JOB_URL
    JOB_DISPLAY_URL RUN_*DISPLAY_URL EXECUTOR_NUMBER NODE_NAME NODE_LABELS STAGE_NAME WORKSPACE
    WORKSPACE_TMP BRANCH_NAME BRANCH_IS_PRIMARY TAG_NAME TAG_DATE TAG_TIMESTAMP TAG_UNIXTIME
    CHANGE_ID CHANGE_URL CHANGE_TITLE CHANGE_AUTHOR* CHANGE_TARGET CHANGE_BRANCH CHANGE_FORK
    GIT_COMMIT GIT_PREVIOUS_* GIT_BRANCH GIT_LOCAL_BRANCH GIT_URL GIT_URL_* GIT_AUTHOR_*
    GIT_COMMITTER_* POD_LABEL POD_CONTAINER
"""
_OTHER_JOBS = """
    BUILDKITE_* CIRCLE_* SLURM_* SLURMD_* KUBERNETES_* *_SERVICE_HOST *_SERVICE_PORT*
    *_PORT_[0-9]*_TCP* TRACEPARENT TRACESTATE PYTEST_* PACELINE_* _PACELINE_*
"""
# Paceline sets the first two for each build. The programs on PATH count in place of its text.
_REPLACED = "VIRTUAL_ENV GIT_CEILING_DIRECTORIES PATH"
_IRRELEVANT = " ".join(
    (_SHELL_AND_LOGIN, _TERMINAL, _NETWORK, _GITHUB, _GITLAB, _JENKINS, _OTHER_JOBS, _REPLACED)
).split()

_SECRET_NAME = re.compile(
    r"(?i)(^|_)(TOKEN|SECRET|PASS|PASSWORD|PASSWD|PASSPHRASE|PSW|CREDENTIALS?|JWT|PAT"
    r"|(API|ACCESS|SECRET|PRIVATE|LICENSE|SIGNING|DEPLOY|SSH)_?KEY(_ID)?)(_FILE)?$"
)
_SWITCH = re.compile(r"(?i)[01]?|on|off|true|false|yes|no")
_JOBSERVER = re.compile(r"\s*--jobserver-\w+=\S+")


def build_environment(
    inherited: Mapping[str, str], settings: Mapping[str, str], build: Build
) -> dict[str, str]:
    """Return the environment variables to run a build with, without Paceline's secrets.

    `settings` are the variables that `[env]` and the side's flags set.
    """
    env = {**inherited, **settings}
    if "PYTHONPATH" not in build.variables:
        env.pop("PYTHONPATH", None)  # it often points into the checkout, which is neither side
    if "PATH" in settings:
        # A PATH that was written for the measured code, or for a device, may have no compiler.
        env["PATH"] = os.pathsep.join(filter(None, (settings["PATH"], inherited.get("PATH"))))
    if build.align and not WINDOWS:
        # Then an edit to one function cannot move the others across cache lines. CPPFLAGS adds
        # to a build's own flags, where CFLAGS may replace them. The compiler wrappers add the flag
        # for build tools that ignore this variable.
        env["CPPFLAGS"] = f"{ALIGN_FLAG} {env.get('CPPFLAGS', '')}".strip()
    return without_secrets(env)


def relevant_variables(
    env: Mapping[str, str], settings: Iterable[str], build: Build
) -> dict[str, str]:
    """Return the variables that can change a build, without the parts that change with each job.

    `settings` names those that the user set on purpose. They count even if they are on the built-in
    list of irrelevant variables.
    """
    deliberate = set(settings)

    def is_relevant(name: str, value: str) -> bool:
        if _matches(name, build.variables):
            return True
        if _matches(name, build.ignore_variables):
            return False
        is_irrelevant = _matches(name, _IRRELEVANT) or _is_credential(name, value)
        return name in deliberate or not is_irrelevant

    return {
        name: _JOBSERVER.sub("", without_credentials(value))
        for name, value in env.items()
        if is_relevant(name, value)
    }


def _is_credential(name: str, value: str) -> bool:
    """Return whether a variable is certainly a credential, and so cannot affect a build.

    This is stricter than `looks_secret`: a doubtful variable is hidden from output, but a change to
    it still causes a new build.
    """
    return bool(_SECRET_NAME.search(name)) and not _SWITCH.fullmatch(value)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    """Return whether a name matches any of the glob patterns, ignoring case."""
    return any(fnmatch.fnmatchcase(name.upper(), pattern.upper()) for pattern in patterns)
