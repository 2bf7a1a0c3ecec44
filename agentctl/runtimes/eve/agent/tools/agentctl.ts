// Recall and lessons, for the owner alone. The model chooses neither the agent nor the person.
import { defineDynamic, defineTool } from "eve/tools";
import { ask, ownersSettings, quietly } from "../lib/agentctl";

function tool(what, description, properties, isStillOwners) {
  return defineTool({
    description,
    inputSchema: { type: "object", properties, required: Object.keys(properties) },
    execute(input, ctx) {
      // Someone may have joined since the tool was offered.
      const settings = isStillOwners(ctx);
      if (!settings) throw new Error("This tool is only for the agent's owner.");
      return ask(settings, what, input);
    },
  });
}

export default defineDynamic((offered) =>
  quietly(() => {
    if (!ownersSettings(offered)) return null;
    // A tool's own context has no view of the session.
    const { view, conversation } = offered;
    const isStillOwners = ({ session }) => ownersSettings({ session, view, conversation });
    return {
      agentctl_recall: tool(
        "recall",
        "Find what was said or done in this person's earlier sessions, from plain words. " +
          "Use it before you ask them to repeat something.",
        { query: { type: "string", description: "Plain text; nothing in it is syntax." } },
        isStillOwners,
      ),
      agentctl_lessons: tool(
        "lessons",
        "List what was learned from this person, and whether its trouble came back.",
        {},
        isStillOwners,
      ),
    };
  }),
);
