# Simulates unbalanced data and records R's analyses of it, for tests/test_anova.py and tests/test_stats.py.
# Run in this folder: Rscript reference.R   (R 4.2.2, afex 1.2.1, car 3.1.1)
suppressMessages({library(afex); library(car)})
options(contrasts = c("contr.sum", "contr.poly"))
set.seed(1)

people <- expand.grid(group = c("g1", "g2", "g3"), sex = c("f", "m"), drug = c("no", "yes"))
people <- people[rep(1:12, c(2, 5, 3, 4, 2, 6, 3, 2, 4, 5, 2, 3)), ]
people$subject <- factor(sprintf("s%02d", seq_len(nrow(people))))
d <- merge(people, expand.grid(block = factor(1:4), type = c("punishment", "reward")))
b <- as.integer(d$block); g <- as.integer(d$group); s <- as.integer(d$subject)
d$y <- round(50 + 2 * b + g * (d$type == "reward") + 3 * (d$sex == "m") + 5 * rnorm(41)[s] +
             2 * b * rnorm(41)[s] + rnorm(nrow(d), sd = 2 + g), 2)
write.csv(d, "simulated.csv", row.names = FALSE, quote = FALSE)

rows <- function(case, fit) {
  s <- suppressWarnings(summary(fit, multivariate = FALSE))
  u <- s$univariate.tests[-1, , drop = FALSE]
  pick <- function(table, column) unname(table[match(rownames(u), rownames(table)), column])
  data.frame(case, effect = rownames(u), ss = u[, 1], df = u[, 2], ss_error = u[, 3], df_error = u[, 4],
             F = u[, 5], p_uncorrected = u[, 6], epsilon = pick(s$pval.adjustments, 1),
             p_gg = pick(s$pval.adjustments, 2), mauchly_w = pick(unclass(s$sphericity.tests), 1),
             mauchly_p = pick(unclass(s$sphericity.tests), 2))
}
mixed <- function(case, data, between, type = 3) rows(case, suppressWarnings(suppressMessages(
  aov_ez("subject", "y", data, between = between, within = c("block", "type"), type = type)))$Anova)
limited <- function(case, data, type) {
  wide <- reshape(data[data$type == "reward", ], idvar = "subject", timevar = "block", v.names = "y", direction = "wide")
  fit <- lm(cbind(y.1, y.2, y.3, y.4) ~ (group + sex + drug)^2, wide)
  rows(case, Anova(fit, idata = data.frame(block = factor(1:4)), idesign = ~block, type = type))
}
plain <- function(case, data, type) {
  a <- suppressMessages(Anova(lm(y ~ group * sex * drug, data[data$block == 1 & data$type == "reward", ]), type = type))
  e <- a["Residuals", ]; a <- a[!rownames(a) %in% c("(Intercept)", "Residuals"), ]
  data.frame(case, effect = rownames(a), ss = a[, 1], df = a[, 2], ss_error = e[, 1], df_error = e[, 2], F = a[, 3],
             p_uncorrected = a[, 4], epsilon = NA, p_gg = NA, mauchly_w = NA, mauchly_p = NA)
}
holed <- d[!(d$group == "g1" & d$sex == "f" & d$drug == "no"), ]
incomplete <- d[!(d$subject %in% c("s04", "s20") & d$block == 4 & d$type == "reward"), ]
write.csv(rbind(
  mixed("mixed3", d, c("group", "sex", "drug")), mixed("mixed2", d, c("group", "sex"), 2), mixed("within", d, NULL),
  mixed("incomplete", incomplete, "group"), limited("limited3", holed, 3), limited("limited2", holed, 2),
  plain("between3", d, 3), plain("empty2", holed, 2)), "anova.csv", row.names = FALSE, quote = FALSE, na = "")

one <- d[d$block == 1 & d$type == "reward", ]; one <- one[order(one$subject), ]
other <- d[d$block == 1 & d$type == "punishment", ]; other <- other[order(other$subject), ]
test <- function(case, r, interval = c(NA, NA), statistic = r$statistic)
  data.frame(case, statistic, df = if (is.null(r$parameter)) NA else r$parameter, p = r$p.value,
             ci_low = interval[1], ci_high = interval[2])
t_row <- function(case, r) test(case, r, r$conf.int)
r_row <- function(method) { r <- cor.test(one$y, other$y, method = method, exact = FALSE); test(method, r, statistic = r$estimate) }
l <- leveneTest(y ~ group, one, center = mean)
write.csv(rbind(
  t_row("student", t.test(y ~ sex, one, var.equal = TRUE)), t_row("welch", t.test(y ~ sex, one)),
  t_row("paired", t.test(other$y, one$y, paired = TRUE)), t_row("one", t.test(one$y - 55)),
  r_row("pearson"), r_row("spearman"), test("yates", chisq.test(one$drug, one$y > 56)),
  test("levene", list(statistic = l[1, 2], parameter = l[2, 1], p.value = l[1, 3]))),
  "tests.csv", row.names = FALSE, quote = FALSE, na = "")
