package network

import "github.com/weft/weft/graph"

// roberta is RoBERTa and XLM-R. They have BERT's layers, and differ in their first position and their head.
func roberta(b *encoderBuilder) graph.Expr { return bert(b) }

func robertaHead(b *encoderBuilder, x graph.Expr) graph.Expr {
	return denseHead(b, x, valueOr(b.ClassifierDropout, b.hiddenDropout()))
}

func denseHead(b *encoderBuilder, x graph.Expr, dropout float64) graph.Expr {
	pooled := b.linear("classifier.dense", b.dropped(b.firstTokens(x), dropout)).Tanh()
	return b.linear("classifier.out_proj", b.dropped(pooled, dropout))
}
