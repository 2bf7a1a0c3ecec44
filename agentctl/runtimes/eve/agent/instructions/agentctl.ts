// The owner's learned memory, and the list of their learned skills. As a system instruction it
// stays out of the session's history, and so is gone once someone else takes part.
import { defineDynamic, defineInstructions } from "eve/instructions";
import { lessonsFor, quietly } from "../lib/agentctl";

export default defineDynamic((ctx) =>
  quietly(async () => {
    const { instructions } = await lessonsFor(ctx);
    return instructions ? defineInstructions({ content: instructions, role: "system" }) : null;
  }),
);
