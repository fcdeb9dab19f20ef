#!/bin/sh
# Fits a line to noisy points by SGD, in awk. It knows nothing of hyperasha.
lr=0.01 momentum=0 optimizer=sgd batch=8 epochs=27 seed=0
while [ $# -gt 0 ]; do
    case $1 in
        --lr) lr=$2 ;;
        --momentum) momentum=$2 ;;
        --optimizer) optimizer=$2 ;;
        --batch) batch=$2 ;;
        --epochs) epochs=$2 ;;
        --seed) seed=$2 ;;
        *) echo "unknown option $1" >&2; exit 2 ;;
    esac
    shift 2
done

LC_ALL=C exec awk -v lr="$lr" -v momentum="$momentum" -v optimizer="$optimizer" \
    -v batch="$batch" -v epochs="$epochs" -v seed="$seed" '
BEGIN {
    srand(seed)
    for (epoch = 0; epoch < epochs; epoch++) {
        for (step = 0; step < 256 / batch; step++) {
            dw = db = 0
            for (i = 0; i < batch; i++) {
                x = rand()
                error = w * x + b - (3 * x - 1 + rand() - 0.5)
                dw += error * x / batch
                db += error / batch
            }
            if (optimizer == "sign") {
                dw = dw > 0 ? 1 : -1
                db = db > 0 ? 1 : -1
            }
            vw = momentum * vw + dw
            vb = momentum * vb + db
            w -= lr * vw
            b -= lr * vb
        }
        printf "epoch %d: val_loss %.6g\n", epoch, (w - 3) ^ 2 / 3 + (w - 3) * (b + 1) + (b + 1) ^ 2
    }
}'
