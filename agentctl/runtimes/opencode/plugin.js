// Written by `agentctl apply`, which overwrites edits. `agentctl apply --remove` takes it out.
import { spawn } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

const hook = AGENTCTL_HOOK;

AGENTCTL_OTHER_PROJECTS

export const AgentctlTurnReview = async ({ directory }) => {
  // A session goes idle twice after an error, and a subagent's doing so ends no turn.
  const working = new Set();
  const subagents = new Set();
  return {
    "experimental.chat.system.transform": async (_input, { system }) => {
      const here = projectOf(directory);
      system.forEach((part, place) => (system[place] = withoutOtherProjects(part, here)));
    },
    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && properties.info.parentID) subagents.add(properties.info.id);
      if (type === "session.status" && properties.status.type === "busy") {
        working.add(properties.sessionID);
      }
      if (type !== "session.idle" || !working.delete(properties.sessionID)) return;
      if (process.env.AGENTCTL_REVIEW || subagents.has(properties.sessionID)) return;
      const child = spawn(hook.words[0], hook.words.slice(1), {
        detached: true,
        stdio: "ignore",
        env: { ...process.env, ...hook.env },
      });
      // opencode must go on working once agentctl is uninstalled.
      child.on("error", () => {});
      child.unref();
    },
  };
};
