"""Sources of replies: live, replayed, scripted and simulated."""
