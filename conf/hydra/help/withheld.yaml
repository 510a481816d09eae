app_name: withheld
header: ""
footer: ""
template: |
  usage: withheld <verb> experiment=<name> [key=value ...] [--json] [Hydra's flags]

  Naming an axis replaces it: seed=1,2,3  seed='range(20)'  condition=a,b
  `withheld list` shows the experiments, and `--hydra-help` shows Hydra's flags.

  == Groups (group=option) ==
  $APP_CONFIG_GROUPS
  == Keys (key=value) ==
  $CONFIG
