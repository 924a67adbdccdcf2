# shellcheck shell=bash
# Compares the catalogue with DirectML's published facts, and runs its published examples.
# They are not in the repository: WEFT_DIRECTML names the folder with operators.json and examples.json.
folder="${WEFT_DIRECTML:-../shared/directml}"
if [ -d "$folder" ]; then
  folder=$(realpath "$folder")
  WEFT_DIRECTML="$folder" go test -tags directml -run TestTableMatchesSource ./internal/directml
  WEFT_CASES="$folder/examples.json" WEFT_TEST_DEVICES=cpu,reference go test -run TestOperators ./internal/verify/operatorcase
else
  echo "not run: there is no folder $folder"
fi
