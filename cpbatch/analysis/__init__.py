"""Numbers from a run folder. Nothing here makes a call or writes to the folder."""
