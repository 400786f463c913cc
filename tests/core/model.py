"""Random workflows, with what a clean build of each must give, worked out apart from flow."""

import hashlib
import json
import os
import time

# The mode decides how much of what a step sees gets into its output, so that some edits are cut off.
SCRIPT = """
echo {name} >> {tally}
{{ echo {name} {word} "$SETTING"
  for file in $(find . -type f | sort); do echo $file $(test -x $file && echo x) $(cat $file); done
  cat /dev/null {dependencies}
}} > $TMPDIR/seen
echo half > ${{{{ out }}}}/result; sleep {pause}
{digest} < $TMPDIR/seen > ${{{{ out }}}}/result
"""
DIGESTS = {"all": "md5sum", "lines": "wc -l"}
WORDS = ("a", "b", "c")


class Model:
    def __init__(self, project, random, size=7, pause=0):
        self.project, self.random, self.pause = project, random, pause
        self.tally = project.root.parent / "tally"
        self.files = {f"d{n % 3}/f{n}": ("a", False) for n in range(6)}
        self.steps = {}
        for n in range(size):
            self.steps[f"s{n}"] = {
                "word": "a",
                "setting": "a",
                "digest": random.choice(list(DIGESTS)),
                "folders": sorted(random.sample(["d0", "d1", "d2"], random.randint(0, 2))),
                "needs": sorted(random.sample(list(self.steps), min(n, random.randint(0, 3)))),
            }
        self.earlier = []
        self._on_disk = {}
        self.write()

    def edit(self):
        """Makes one random edit, and returns its kind."""
        random = self.random
        self.earlier.append(json.dumps([self.files, self.steps]))
        kind = random.choice(["content", "mode", "rename", "command", "variable", "needs", "revert", "touch"])
        path, name = random.choice(sorted(self.files)), random.choice(list(self.steps))
        content, executable = self.files[path]
        step = self.steps[name]
        if kind == "content":
            self.files[path] = random.choice(WORDS), executable
        elif kind == "mode":
            self.files[path] = content, not executable
        elif kind == "rename":
            moved = self.files.pop(path)
            self.files[f"{path[:3]}f{random.randrange(12)}"] = moved
        elif kind in ("command", "variable"):
            step["word" if kind == "command" else "setting"] = random.choice(WORDS)
        elif kind == "needs":
            before = [other for other in self.steps if other < name]
            step["needs"] = sorted(random.sample(before, min(len(before), random.randint(0, 3))))
        elif kind == "revert":
            files, self.steps = json.loads(random.choice(self.earlier[-10:]))
            self.files = {path: tuple(state) for path, state in files.items()}
        else:
            os.utime(self.project.root / path, (time.time() + 5,) * 2)
        self.write()
        return kind

    def write(self):
        for path in self._on_disk.keys() - self.files.keys():
            (self.project.root / path).unlink()
        for path, (content, executable) in self.files.items():
            if self._on_disk.get(path) != (content, executable):
                file = self.project.write(path, content)
                file.chmod(0o755 if executable else 0o644)
                # Same size, same time: the hardest edit to notice.
                os.utime(file, (1e9, 1e9))
        self._on_disk = dict(self.files)
        steps = {
            name: {
                "inputs": step["folders"],
                "env": {"SETTING": step["setting"]},
                "run": self._script(name, step),
            }
            for name, step in self.steps.items()
        }
        self.project.write("flow.yaml", json.dumps({"steps": steps}))

    def _script(self, name, step):
        dependencies = " ".join(f"${{{{ steps.{other}.out }}}}/result" for other in step["needs"])
        fields = step | {"digest": DIGESTS[step["digest"]], "dependencies": dependencies}
        return SCRIPT.format(name=name, tally=self.tally, pause=self.pause, **fields)

    def expected(self):
        """For each step: all that it sees, and the result that it must give."""
        found = {}
        for name, step in self.steps.items():
            files = [
                " ".join(filter(None, [f"./{path}", "x" * executable, content])) + "\n"
                for path, (content, executable) in sorted(self.files.items())
                if path[:2] in step["folders"]
            ]
            seen = "".join(
                [f"{name} {step['word']} {step['setting']}\n", *files, *(found[n][1] for n in step["needs"])]
            )
            digest = (
                hashlib.md5(seen.encode()).hexdigest() + "  -"
                if step["digest"] == "all"
                else seen.count("\n")
            )
            found[name] = seen, f"{digest}\n"
        return found

    def take_tally(self):
        """The steps whose scripts have started since it was last asked, by their own word."""
        names = self.tally.read_text().split() if self.tally.exists() else []
        self.tally.write_text("")
        return sorted(names)
