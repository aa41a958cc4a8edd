# A chaotic series, predicted from its last 10 noisy values
source: mackey_glass
