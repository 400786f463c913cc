description: Intel's metric tables for one CPU, as a folder for `flow trace topdown --metrics`

params:
  url:
    type: url
    default: https://github.com/intel/perfmon.git
    help: The perfmon repository
  ref:
    default: 98b2602d83de6625bae1e6fcaab3a39b0a341255
    help: Its revision
  cpu:
    type: string
    default: null
    help: "Like GenuineIntel-6-8F-4. Default: this host's"

steps:
  source:
    git:
      url: ${{ params.url }}
      ref: ${{ params.ref }}

  tables:
    env:
      CPU: ${{ params.cpu or host.cpu_id }}
      TREE: ${{ steps.source.out }}
    run: |
      cd ${{ out }}
      while IFS=, read -r pattern _ file type _ _ role; do
        # A row is a regular expression, with or without a stepping.
        [[ ${CPU^^} =~ ^(${pattern^^})(-[0-9A-F]+)?$ ]] || continue
        case $type,$role in
          metrics,*Atom) folder=${role,,} ;;  # their names repeat those of the big cores
          metrics,* | "retire latency",*) folder=. ;;
          *) folder=events ;;
        esac
        install -D -m 644 -t "$folder" "$TREE$file"
      done < <(tr -d '\r' < "$TREE/mapfile.csv" | grep .)
      if [ -z "$(find . -name '*metrics*.json')" ]; then
        echo "perfmon's map file has no metric table for $CPU: set the param cpu, or a newer ref" >&2
        exit 1
      fi
      echo "cpu=$CPU" >> "$FLOW_VALUES"
    publish: perfmon
