"""The one path of a run: choose rules, open the run, launch, check, give the verdict, publish, store, announce."""
