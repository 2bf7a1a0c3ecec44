// The skills that agentctl has learned from the owner, for the owner. Eve would announce them in the
// session's history, where one who joins later could have them read out. So they are deferred, and
// `instructions/agentctl.ts` lists them.
import fs from "node:fs";
import { defineDynamic, defineSkill } from "eve/skills";
import { lessonsFor, quietly } from "../lib/agentctl";

function defined({ name, description, content, files }) {
  const read = Object.entries(files).map(([inner, file]) => [inner, fs.readFileSync(file)]);
  const more = read.length ? { files: Object.fromEntries(read) } : {};
  return [name, defineSkill({ description, content, deferred: true, ...more })];
}

export default defineDynamic((ctx) =>
  quietly(async () => {
    const { skills } = await lessonsFor(ctx);
    return skills.length ? Object.fromEntries(skills.map(defined)) : null;
  }),
);
