// Written by `agentctl apply`, which overwrites edits. `agentctl apply --remove` takes it out.
import { spawn } from "node:child_process";

const hook = AGENTCTL_HOOK;

export const AgentctlTurnReview = async () => {
  // A session goes idle twice after an error, and a subagent's doing so ends no turn.
  const working = new Set();
  const subagents = new Set();
  return {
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
