// The same as `project_of` in agentctl: the git root, or a worktree's main checkout, or the folder.
function projectOf(cwd) {
  const folder = fs.realpathSync(cwd);
  let top = folder;
  while (!fs.existsSync(path.join(top, ".git"))) {
    if (top === path.dirname(top)) return folder;
    top = path.dirname(top);
  }
  try {
    const read = (...parts) => fs.readFileSync(path.join(...parts), "utf8").trim();
    const own = path.resolve(top, read(top, ".git").replace(/^gitdir:\s*/, ""));
    const common = fs.realpathSync(path.resolve(own, read(own, "commondir")));
    return path.basename(common) === ".git" ? path.dirname(common) : common;
  } catch {
    return top;
  }
}

// Whether a lesson opens by naming a project, and it is not this one.
function isForAnother(description, here) {
  const named = /^Only in `(\/[^`\n]*)`: /.exec(description)?.[1];
  if (!named || named === here) return false;
  try {
    // It may have left a link behind when it moved, or have become part of a repository.
    return projectOf(named) !== here;
  } catch {
    return true;
  }
}

function withoutOtherProjects(prompt, here) {
  const note = /^<!-- agentctl:note \S+ \S+ -->\r?\n### (.*)[^]*?(?=^<!-- agentctl:)/gm;
  const skill = /^ *<skill>\n *<name>.*\n *<description>(.*)[^]*?<\/skill>\n/gm;
  const entities = { "&amp;": "&", "&gt;": ">", "&quot;": '"', "&apos;": "'" };
  const plain = (text) => text.replace(/&\w+;/g, (entity) => entities[entity] ?? entity);
  return prompt
    .replace(note, (whole, about) => (isForAnother(about, here) ? "" : whole))
    .replace(skill, (whole, about) => (isForAnother(plain(about), here) ? "" : whole));
}
