"""Simulated CI runners: as much of each forge's syntax as our workflows use, and real shells.

Every job starts in a fresh clone, with only the variables that its forge would give it. `pip` is a
stand-in that checks for its requirements file, since nodeplan is installed already.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path, PurePath

import yaml

from nodeplan.model.manifest import peek

_TOOLCHAIN = ("NODEPLAN_CACHE_DIR", "NODEPLAN_ENGINE", "NODEPLAN_PLUGIN", "PULUMI_HOME")
_INHERITED = ("HOME", "XDG_CACHE_HOME", *_TOOLCHAIN)
_BASH = ["bash", "--noprofile", "--norc", "-eo", "pipefail"]


@dataclass
class Job:
    directory: Path
    env: dict
    passed: bool = True
    log: str = ""

    @property
    def checkout(self):
        return self.directory / "checkout"

    def run(self, script, env, folder="."):
        (self.directory / "step.sh").write_text(script)
        done = subprocess.run(
            [*_BASH, self.directory / "step.sh"],
            cwd=self.checkout / folder,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.log += done.stdout
        self.passed &= done.returncode == 0


class Runner:
    """`settings` go to every job, and `environments[name]` to a job in that environment."""

    def __init__(self, repository, scratch, server):
        self.repository, self.scratch, self.server = repository, scratch, server
        self.settings, self.environments = {}, {}
        self.changed = "stacks/dev.py"
        self.commit = "HEAD"
        """Another makes the next run a second attempt of that commit's."""
        (scratch / "bin").mkdir(parents=True)
        self.stand_in("pip", 'test "$1 $2" = "install --requirement" && test -f "$3"')

    def stand_in(self, program, script):
        (self.scratch / "bin" / program).write_text(f"#!/bin/sh\n{script}\n")
        (self.scratch / "bin" / program).chmod(0o755)

    def read(self, path):
        return yaml.safe_load((self.repository / path).read_text())

    def new_job(self):
        directory = Path(tempfile.mkdtemp(dir=self.scratch))
        folders = self.scratch / "bin", Path(sys.executable).parent, *os.get_exec_path()
        env = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        env |= {"PATH": os.pathsep.join(map(str, folders)), "TMPDIR": str(directory)}
        job = Job(directory, env | self.server.environment(directory))
        subprocess.run(["git", "clone", "-q", self.repository, job.checkout], check=True)
        subprocess.run(["git", "checkout", "-q", self.commit], cwd=job.checkout, check=True)
        return job

    def is_touched(self, patterns):
        return any(PurePath(self.changed).is_relative_to(each.split("*")[0]) for each in patterns)

    def settings_in(self, environment):
        return self.settings | self.environments.get(environment, {})


class GitHub(Runner):
    def pull_request(self, *, fork=False):
        head = {"repo": {"full_name": "stranger/fleet" if fork else "acme/fleet"}}
        return self._event("pull_request", {"pull_request": {"head": head}}, secrets=not fork)

    def merge(self):
        return self._event("push", {"repository": {"default_branch": "main"}})

    def schedule(self):
        return self._event("schedule", {})

    def _event(self, name, event, *, secrets=True):
        github = {"event": event, "repository": "acme/fleet", "ref": "refs/heads/main"}
        github["run_attempt"] = "1" if self.commit == "HEAD" else "2"
        self._artifacts, self._has_secrets, jobs = {}, secrets, {}
        for path in sorted((self.repository / ".github/workflows").iterdir()):
            workflow = self.read(path)
            events = workflow[True]  # YAML 1.1 reads the key `on` as true.
            if name in events and self.is_touched(peek(events, f"{name}.paths") or ["*"]):
                jobs |= self._workflow(workflow, {"github": github})
        return jobs

    def _workflow(self, workflow, context):
        jobs, passed = {}, {None}
        for name, spec in workflow["jobs"].items():
            if spec.get("needs") not in passed or not _value(spec.get("if", "True"), context):
                continue
            ran = {}
            for stack in peek(spec, "strategy.matrix.stack") or [None]:
                inner = context | {"matrix": {"stack": stack}}
                if "uses" in spec:
                    assert spec["secrets"] == "inherit"
                    inputs = {"inputs": _filled(spec["with"], inner)}
                    ran |= self._workflow(self.read(spec["uses"]), context | inputs)
                else:
                    ran[name] = self._job(workflow, spec, inner)
            jobs |= ran
            passed |= {name} if all(job.passed for job in ran.values()) else set()
        return jobs

    def _job(self, workflow, spec, context):
        job = self.new_job()
        settings = self.settings_in(_filled(spec.get("environment", ""), context))
        context = context | {
            "github": context["github"] | {"token": job.env.pop("GITHUB_TOKEN")},
            "secrets": settings if self._has_secrets else {},
            "vars": self.settings,
            "runner": {"temp": str(job.directory)},
        }
        permissions = spec.get("permissions", workflow["permissions"])
        self.server.read_only = not self._has_secrets or "pull-requests" not in permissions
        job.env |= _filled(workflow.get("env", {}), context) | {
            "GITHUB_REF": context["github"]["ref"],
            "RUNNER_TEMP": str(job.directory),
            "GITHUB_WORKSPACE": str(job.checkout),
            "GITHUB_ENV": str(job.directory / "env"),
            "GITHUB_PATH": str(job.directory / "path"),
        }
        Path(job.env["GITHUB_ENV"]).touch()
        self._steps(job, spec["steps"], context, peek(workflow, "defaults.run") or {})
        return job

    def _steps(self, job, steps, context, defaults):
        for step in steps:
            condition = step.get("if", "True")
            if not (_value(condition, context) and (job.passed or "()" in condition)):
                continue
            action, given = step.get("uses", ""), _filled(step.get("with", {}), context)
            if action.startswith("./"):
                inner = self.read(f"{action}/action.yml")["runs"]["steps"]
                self._steps(job, inner, context | {"inputs": given}, {})
            elif action.startswith("actions/upload-artifact@"):
                self._artifacts[given["name"]] = given["path"]
            elif action.startswith("actions/download-artifact@"):
                shutil.copy(self._artifacts[given["name"]], given["path"])
            elif not action:
                folder = (defaults | step).get("working-directory", ".")
                job.run(step["run"], _filled(step.get("env", {}), context), folder)
                exported = Path(job.env["GITHUB_ENV"]).read_text().splitlines()
                job.env |= dict(line.split("=", 1) for line in exported)


def _filled(template, context):
    if isinstance(template, dict):
        return {key: _filled(value, context) for key, value in template.items()}
    return re.sub(r"\$\{\{.*?\}\}", lambda found: _text(found[0], context), str(template))


def _text(expression, context):
    value = _value(expression, context)
    return str(value).lower() if isinstance(value, bool) else value


def _value(expression, context):
    python = re.sub(
        r"\b(?:github|secrets|vars|inputs|matrix|runner)\.[\w.-]+",
        lambda found: repr(peek(context, found[0]) or ""),
        expression.removeprefix("${{").removesuffix("}}"),
    )
    python = re.sub(r"!cancelled\(\)|always\(\)", "True", python)
    return _evaluated(python)


def _evaluated(expression):
    return eval(expression.replace("&&", "and").replace("||", "or"), {"format": str.format})


class GitLab(Runner):
    def pull_request(self, *, fork=False):
        source = {"CI_MERGE_REQUEST_SOURCE_PROJECT_ID": "31" if fork else "30"}
        return self._event("merge_request_event", CI_MERGE_REQUEST_PROJECT_ID="30", **source)

    def merge(self):
        return self._event("push", CI_COMMIT_BRANCH="main")

    def schedule(self):
        return self._event("schedule", CI_COMMIT_BRANCH="main")

    def _event(self, source, **variables):
        variables |= {"CI_PIPELINE_SOURCE": source, "CI_DEFAULT_BRANCH": "main"}
        return self._pipeline(".gitlab-ci.yml", variables)

    def _with_includes(self, path):
        config = self.read(path)
        for included in config.pop("include", ()):
            for file in sorted(self.repository.glob(included["local"])):
                more = self._with_includes(file)
                assert not more.keys() & config.keys()
                config = more | config
        return config

    def _pipeline(self, path, inherited):
        config, passed = self._with_includes(path), set()
        inherited = config.pop("variables", {}) | inherited
        jobs, artifacts, failed_stage = {}, [], None
        for name in (name for name in config if not name.startswith(".")):
            spec = _extended(config, name)
            variables, stage = spec.get("variables", {}) | inherited, spec.get("stage", "test")
            rules = [r for r in spec.get("rules", ()) if self.is_touched(r.get("changes", ["*"]))]
            rules = [_expanded(rule["if"], variables, repr) for rule in rules]
            if "rules" in spec and not any(map(_evaluated, rules)):
                continue
            if failed_stage not in (None, stage):
                break
            if not passed.issuperset(spec.get("needs", ())):
                continue
            if "trigger" in spec:
                ran = self._pipeline(spec["trigger"]["include"], variables)
                jobs |= ran
                passed |= {name} if all(job.passed for job in ran.values()) else set()
                continue
            job = jobs[name] = self._job(spec, variables, artifacts)
            artifacts += (job.checkout / each for each in peek(spec, "artifacts.paths") or ())
            failed_stage = failed_stage if job.passed else stage
        return jobs

    def _job(self, spec, variables, artifacts):
        job = self.new_job()
        for artifact in artifacts:
            shutil.copy(artifact, job.checkout)
        settings = self.settings_in(_expanded(spec.get("environment", ""), variables, str))
        for name in (name for name in settings if name.endswith("_KUBECONFIG")):
            (job.directory / name).write_text(settings[name])
            settings[name] = str(job.directory / name)
        script = "\n".join((*spec["before_script"], *spec["script"]))
        job.run(script, variables | settings | {"CI_PROJECT_DIR": str(job.checkout)})
        return job


def _extended(config, name):
    bases, merged = config[name].get("extends", []), {"variables": {}}
    bases = [bases] if isinstance(bases, str) else bases
    for spec in (*(_extended(config, base) for base in bases), config[name]):
        merged |= spec | {"variables": merged["variables"] | spec.get("variables", {})}
    return merged


def _expanded(text, variables, spell):
    return re.sub(r"\$(\w+)", lambda found: spell(variables.get(found[1], "")), text)
